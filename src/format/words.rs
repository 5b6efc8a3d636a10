//! Writing the arguments of a command as the server reads them.

/// A command's arguments in the server's wire format. This is used in place of `redis::Cmd`, which
/// would copy each of them twice more.
pub(super) struct Words {
    pub(super) bytes: Vec<u8>,
    pub(super) count: usize,
}

impl Words {
    pub(super) fn with_room(bytes: usize) -> Words {
        Words { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    pub(super) fn text(&mut self, word: impl AsRef<[u8]>) -> &mut Words {
        self.joined([word.as_ref()])
    }

    /// Adds one word, which is made of `parts`.
    pub(super) fn joined<const N: usize>(&mut self, parts: [&[u8]; N]) -> &mut Words {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.bytes.push(b'$');
        self.bytes.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.extend_from_slice(b"\r\n");
        self.count += 1;
        self
    }

    pub(super) fn number(&mut self, number: impl itoa::Integer) -> &mut Words {
        self.text(itoa::Buffer::new().format(number))
    }
}
