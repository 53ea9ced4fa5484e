//! A bar chart of each convolution's share of the chip's limit, as SVG.

use crate::report::Row;

const WIDTH: usize = 720;
const LEFT: usize = 170;
const SPAN: usize = 500;
const TOP: usize = 64;
const ROW: usize = 28;
const BAR: usize = 10;
const COMPILERS: [(&str, &str); 2] = [("rcc", "#1f6fb5"), ("IREE", "#d98324")];

/// `None` if no row has a limit.
pub fn svg(rows: &[Row]) -> Option<String> {
    let rows: Vec<_> = rows.iter().filter(|row| row.limit_us.is_some() && row.is_convolution()).collect();
    if rows.is_empty() {
        return None;
    }
    let bottom = TOP + ROW * rows.len();
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12">"#,
            bottom + ROW
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(
            r#"<text x="{LEFT}" y="22" font-size="15">Share of a Radeon RX 7900 XTX's limit, in modelled time</text>"#
        ),
    ];
    for (index, (name, colour)) in COMPILERS.into_iter().enumerate() {
        parts.push(bar(LEFT + 70 * index, 36, BAR, colour, name));
    }
    for percent in (0..=100).step_by(25) {
        let x = LEFT + SPAN * percent / 100;
        parts.push(format!(r##"<path d="M{x} {}V{bottom}" stroke="#ddd"/>"##, TOP - 6));
        parts.push(format!(r#"<text x="{x}" y="{}" text-anchor="middle">{percent}%</text>"#, bottom + 16));
    }
    for (index, row) in rows.iter().enumerate() {
        parts.extend(bars(row, TOP + ROW * index));
    }
    Some(parts.join("\n") + "\n</svg>\n")
}

fn bars(row: &Row, y: usize) -> Vec<String> {
    let mut parts =
        vec![format!(r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#, LEFT - 8, y + 15, row.name)];
    for (index, measurement) in [Some(&row.rcc), row.iree.as_ref()].into_iter().enumerate() {
        if let Some(share) = measurement.and_then(|measurement| row.share_of_limit(measurement)) {
            let (width, label) = ((share * SPAN as f64).round() as usize, format!("{:.0}%", 100.0 * share));
            parts.push(bar(LEFT, y + (BAR + 1) * index, width, COMPILERS[index].1, &label));
        }
    }
    parts
}

fn bar(x: usize, y: usize, width: usize, colour: &str, label: &str) -> String {
    let rectangle = format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{BAR}" fill="{colour}"/>"#);
    format!(r#"{rectangle}<text x="{}" y="{}" font-size="10">{label}</text>"#, x + width + 4, y + BAR - 1)
}
