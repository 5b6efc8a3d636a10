//! The list that `each` reads, and how an item becomes an argument.

use super::*;

const LOG: &str = r#"printf '%s|' "$@" >>log"#;

#[test]
fn a_list_from_any_editor_gives_the_same_items_as_a_clean_one() {
    let servers = start(1);
    let lists =
        ["a\nb c\nd\n", "\u{feff}a\r\nb c\r\n\r\nd", "\n \na\na\nb c\n\u{feff}d\nb c\n\t\n"];
    for (number, list) in lists.into_iter().enumerate() {
        let host = Host::new(servers.urls());
        host.each(&format!("list-{number}"), LOG, list).end().exits(0);
        assert_eq!(host.read("log"), "a|b c|d|", "{list:?}");
    }
    Host::new(servers.urls()).each("empty", "false", "").end().exits(0);
}

#[test]
fn an_item_is_one_argument_with_its_bytes_unchanged() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let items: [&[u8]; 5] = [b"a  b ", b"$(touch x); * 'q' \\", b"-n", b"{}", b"\xff\xfe\xe4"];
    host.each("lines", LOG, items.join(&b'\n')).end().exits(0);
    host.each("nuls -0", LOG, b"two\nlines\r\0\0 \0").end().exits(0);
    let expected = [&items.join(&b'|')[..], b"|two\nlines\r| |"].concat();
    assert_eq!(fs::read(host.file("log")).unwrap(), expected);

    let ended = host.shell("echo 'a {}' | qlock each places -- printf '%s|' {} in/{}.{}x '{' last");
    assert_eq!(ended.out, "a {}|in/a {}.a {}x|{|last|");
}

#[test]
fn a_list_in_the_wrong_form_is_refused_with_the_cause() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    for (list, cause) in [
        (&b"\xff\xfea\0\n\0"[..], "in UTF-16"),
        (b"\xfe\xff\0a\0\n", "in UTF-16"),
        (b"a\0b\0", "give -0"),
        (b"a\rb\r", "carriage return"),
    ] {
        host.each("list", "echo ran", list).end().fails(64, cause);
    }
    host.shell("qlock each list -- echo </dev/zero").fails(64, "NUL");
    host.shell("qlock each list -- echo <.").fails(71, "cannot read the list");
}

#[test]
fn a_line_that_is_too_long_is_not_done_nor_kept_in_memory_and_the_rest_follow() {
    let servers = start(1);
    let host = Host::new(servers.urls());
    let mut each = host.each_waiting("list", LOG);
    let megabyte = "x".repeat(1 << 20);
    (0..100).for_each(|_| each.send(&megabyte));
    let peak_kilobytes: u64 = about(&each.child.id().to_string(), "VmHWM").parse().unwrap();
    assert!(peak_kilobytes < 70_000, "{peak_kilobytes}");
    let err = each.feed(b"\nnext\n").end().exits(1);
    mentions(&err, "not done: \"list:xxx");
    assert!(err.len() < 1000, "{err}");
    assert_eq!(host.read("log"), "next|");
}
