//! Half a minute of a run as an SVG time line: around the first violation, or else from the start.

use std::ops::Range;

use crate::check::Violation;
use crate::history::{History, Hold, Mode, NAMES, NODES, SECOND, Victim, WORKERS};

const SPAN: u64 = 30 * SECOND;
const LEFT: f64 = 90.0;
const WIDTH: f64 = 860.0;
const ROW: usize = 20;
const TOP: usize = 50;
const CLIENTS: [&str; WORKERS] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7a5195"];

const FAULTS: [(&str, &str); 14] = [
    ("kill", "#b2182b"),
    ("restart", "#000000"),
    ("freeze", "#92c5de"),
    ("cut", "#f4a582"),
    ("one-way cut", "#fddbc7"),
    ("split", "#d9d9d9"),
    ("delay", "#e6d96a"),
    ("late delivery", "#a6dba0"),
    ("script flush", "#762a83"),
    ("pause", "#c2a5cf"),
    ("flush", "#8c510a"),
    ("eviction", "#1b7837"),
    ("full eviction", "#01665e"),
    ("clock step", "#2166ac"),
];

struct Chart {
    window: Range<u64>,
    body: String,
}

pub fn draw(history: &History, violations: &[Violation]) -> String {
    let start = violations
        .first()
        .map_or(0, |first| first.time.saturating_sub(SPAN / 2))
        .max(history.time.start);
    let mut chart = Chart { window: start..start + SPAN, body: String::new() };
    let (nodes_at, clients_at) =
        (TOP + ROW * NAMES.len() + 45, TOP + ROW * (NAMES.len() + NODES) + 45);
    let bottom = clients_at + ROW * WORKERS;

    chart.text(
        8.0,
        18,
        "font-size=\"14\" font-weight=\"bold\"",
        &format!(
            "Six clients and five Redis servers under faults: {} violations",
            violations.len()
        ),
    );
    chart.text(
        8.0,
        TOP - 8,
        "fill=\"#555\"",
        "Who held each lock, in the client's colour. Readers and permits are stacked.",
    );
    chart.text(8.0, nodes_at - 8, "fill=\"#555\"", "Faults");
    for (index, (kind, colour)) in FAULTS.into_iter().enumerate() {
        let (x, y) = (LEFT + 120.0 * (index / 2) as f64, nodes_at - 23 + 15 * (index % 2));
        chart.block(x, y - 9, (10.0, 10), colour);
        chart.text(x + 14.0, y, "", kind);
    }
    for second in (0..=SPAN / SECOND).step_by(5) {
        let x = chart.x(start + second * SECOND);
        chart.body += &format!("<path d=\"M{x:.0} {TOP}V{bottom}\" stroke=\"#ddd\"/>\n");
        chart.text(
            x,
            bottom + 14,
            "text-anchor=\"middle\"",
            &format!("{} s", (start - history.time.start) / SECOND + second),
        );
    }
    for (row, name) in NAMES.into_iter().enumerate() {
        chart.text(8.0, TOP + ROW * row + 13, "", name);
        chart.holds(
            TOP + ROW * row,
            history.holds.iter().filter(|hold| hold.name == name).collect(),
        );
    }
    for node in 0..NODES {
        chart.text(8.0, nodes_at + ROW * node + 13, "", &format!("server {node}"));
    }
    for (worker, colour) in CLIENTS.iter().enumerate() {
        chart.text(
            8.0,
            clients_at + ROW * worker + 13,
            &format!("fill=\"{colour}\" font-weight=\"bold\""),
            &format!("client {worker}"),
        );
    }
    for fault in &history.faults {
        for victim in &fault.victims {
            let y = match victim {
                Victim::Node(node) => nodes_at + ROW * node,
                Victim::Worker(worker) => clients_at + ROW * worker,
            };
            chart.fault(y, fault.kind, &fault.time);
        }
    }
    for violation in
        violations.iter().filter(|violation| (start..start + SPAN).contains(&violation.time))
    {
        let x = chart.x(violation.time);
        chart.body += &format!(
            "<path d=\"M{x:.1} {TOP}V{bottom}\" stroke=\"red\"><title>{}: {}</title></path>\n",
            violation.promise, violation.detail
        );
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {}\" font-family=\"sans-serif\" font-size=\"11\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        LEFT + WIDTH + 30.0,
        bottom + 24,
        chart.body
    )
}

impl Chart {
    fn x(&self, time: u64) -> f64 {
        LEFT + WIDTH * (time.clamp(self.window.start, self.window.end) - self.window.start) as f64
            / SPAN as f64
    }

    fn shows(&self, time: &Range<u64>) -> bool {
        time.end >= self.window.start && time.start < self.window.end
    }

    fn text(&mut self, x: f64, y: usize, style: &str, text: &str) {
        self.body += &format!("<text x=\"{x:.0}\" y=\"{y}\" {style}>{text}</text>\n");
    }

    fn holds(&mut self, y: usize, mut holds: Vec<&Hold>) {
        holds.retain(|hold| self.shows(&hold.valid) && !hold.valid.is_empty());
        holds.sort_by_key(|hold| hold.valid.start);
        let (mut paths, mut tiers) = ([const { String::new() }; WORKERS], [0; 3]);
        for hold in holds {
            let tier = tiers.iter().position(|end| *end <= hold.valid.start).unwrap_or(0);
            tiers[tier] = hold.valid.end;
            let (top, height) =
                if hold.mode == Mode::Exclusive { (y, 17) } else { (y + 6 * tier, 5) };
            let (x, width) =
                (self.x(hold.valid.start), self.x(hold.valid.end) - self.x(hold.valid.start));
            paths[hold.worker] += &format!("M{x:.1} {top}v{height}h{:.1}V{top}", width.max(0.3));
        }
        for (path, colour) in paths.iter().zip(CLIENTS) {
            self.body += &format!("<path fill=\"{colour}\" d=\"{path}\"/>\n");
        }
    }

    fn block(&mut self, x: f64, y: usize, (width, height): (f64, usize), colour: &str) {
        self.body += &format!(
            "<rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"{height}\" fill=\"{colour}\"/>\n"
        );
    }

    fn fault(&mut self, y: usize, kind: &str, time: &Range<u64>) {
        if let Some((_, colour)) = FAULTS.into_iter().find(|(known, _)| *known == kind)
            && self.shows(time)
        {
            let (x, width) = (self.x(time.start), self.x(time.end) - self.x(time.start));
            self.block(x, y, (width.max(2.0), 17), colour);
        }
    }
}
