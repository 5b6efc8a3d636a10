//! The throughput figures as an SVG bar chart.

const CLIENTS: [(&str, &str); 3] =
    [("quorumlock", "#0072b2"), ("rslock 0.10", "#e69f00"), ("redlock 2.0", "#999999")];
const LEFT: f64 = 230.0;
const WIDTH: f64 = 460.0;

/// Each row is a title, and a rate for each of [`CLIENTS`].
pub fn draw(rows: &[(&str, [f64; 3])]) -> String {
    let highest = rows.iter().flat_map(|(_, rates)| *rates).fold(1.0, f64::max);
    let bar = |x: f64, y: usize, width: f64, colour: &str, label: &str| {
        format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{width:.1}\" height=\"12\" fill=\"{colour}\"/>\
             <text x=\"{:.0}\" y=\"{}\">{label}</text>\n",
            x + width + 5.0,
            y + 10
        )
    };
    let mut body = String::new();
    for (column, (name, colour)) in CLIENTS.into_iter().enumerate() {
        body += &bar(LEFT + 110.0 * column as f64, 32, 12.0, colour, name);
    }
    for (row, (title, rates)) in rows.iter().enumerate() {
        let y = 58 + 52 * row;
        body += &format!("<text x=\"8\" y=\"{}\" font-size=\"12\">{title}</text>\n", y + 24);
        for (tier, (rate, (_, colour))) in rates.iter().zip(CLIENTS).enumerate() {
            let width = (WIDTH * rate / highest).max(0.5);
            body += &bar(LEFT, y + 14 * tier, width, colour, &format!("{rate:.0}"));
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {}\" font-family=\"sans-serif\" font-size=\"11\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"8\" y=\"18\" font-size=\"14\" font-weight=\"bold\">Lock and unlock on five nodes, in cycles a second</text>\n\
         {body}</svg>\n",
        LEFT + WIDTH + 60.0,
        58 + 52 * rows.len()
    )
}
