//! A panel's plot: the measured rates as lines, and beside them a row for each variant, which is
//! its legend and holds its traced writes and its modelled ceiling.

use anyhow::Result;
use bench_common::abbreviate;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::scale::Scale;
use super::{Report, Series, writes};
use crate::panel::Panel;
use crate::twin::Traffic;

const SIZE: (u32, u32) = (1060, 440);
/// The edges of the chart.
const LEFT: i32 = 64;
const RIGHT: i32 = 466;
const TOP: i32 = 92;
const BOTTOM: i32 = 372;
/// Where the rows' three columns start, and the longest bar.
const NAMES: i32 = 500;
const WRITES: i32 = 750;
const CEILINGS: i32 = 905;
const BAR: f64 = 90.0;

const INK: RGBColor = RGBColor(30, 30, 30);
const FAINT: RGBColor = RGBColor(105, 105, 105);
const GRID: RGBColor = RGBColor(228, 228, 228);
/// Paul Tol's "muted" scheme, which colour-blind readers can tell apart, and an orange.
const COLOURS: [RGBColor; 10] = [
    RGBColor(204, 102, 119),
    RGBColor(51, 34, 136),
    RGBColor(221, 204, 119),
    RGBColor(17, 119, 51),
    RGBColor(136, 204, 238),
    RGBColor(136, 34, 85),
    RGBColor(68, 170, 153),
    RGBColor(238, 119, 51),
    RGBColor(170, 68, 153),
    RGBColor(153, 153, 51),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub(super) fn draw(panel: &Panel, series: &[Series], report: &Report) -> Result<String> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        page.fill(&WHITE)?;
        text(&page, &panel.title, (14, 20), 22, INK)?;
        text(&page, "Measured", (14, 52), 17, INK)?;
        text(&page, &format!("{}.", report.machine), (14, SIZE.1 as i32 - 12), 14, FAINT)?;

        let scale = Scale::covering(series.iter().flat_map(|series| &series.rates).copied());
        let unit = if scale.logarithmic { ", on a log scale" } else { "" };
        text(&page, &format!("operations a second{unit}"), (14, 70), 15, FAINT)?;
        lines(&page, panel, series, &scale)?;
        rows(&page, panel, series, report)?;
        page.present()?;
    }
    Ok(svg)
}

/// The product comes last, in black.
fn stroke(index: usize, series: &[Series]) -> ShapeStyle {
    if index + 1 == series.len() {
        return BLACK.stroke_width(3);
    }
    COLOURS[index % COLOURS.len()].stroke_width(2)
}

fn text(area: &Area, text: &str, at: (i32, i32), size: u32, colour: RGBColor) -> Result<()> {
    let style = ("sans-serif", size).into_font().color(&colour);
    Ok(area.draw_text(text, &style.pos(Pos::new(HPos::Left, VPos::Center)), at)?)
}

fn lines(page: &Area, panel: &Panel, series: &[Series], scale: &Scale) -> Result<()> {
    let label = |text: &str, at, side| {
        let style = ("sans-serif", 15).into_font().color(&INK);
        page.draw_text(text, &style.pos(Pos::new(side, VPos::Center)), at)
    };
    let points = &panel.axis.points;
    let x = |index: usize| LEFT + (RIGHT - LEFT) * index as i32 / (points.len() as i32 - 1).max(1);
    let y = |rate: f64| BOTTOM - (scale.height(rate) * f64::from(BOTTOM - TOP)).round() as i32;
    for (index, point) in points.iter().enumerate() {
        page.draw(&PathElement::new([(x(index), TOP), (x(index), BOTTOM)], GRID))?;
        label(&point.value.to_string(), (x(index), BOTTOM + 14), HPos::Center)?;
    }
    label(panel.axis.unit, ((LEFT + RIGHT) / 2, BOTTOM + 32), HPos::Center)?;
    for &rate in &scale.ticks {
        page.draw(&PathElement::new([(LEFT, y(rate)), (RIGHT, y(rate))], GRID))?;
        let text = if rate > 0.0 { abbreviate(rate) } else { "0".to_owned() };
        label(&text, (LEFT - 8, y(rate)), HPos::Right)?;
    }
    for (index, one) in series.iter().enumerate() {
        let stroke = stroke(index, series);
        let line: Vec<_> =
            one.rates.iter().enumerate().map(|(at, &rate)| (x(at), y(rate))).collect();
        line.iter().try_for_each(|&at| page.draw(&Circle::new(at, 2, stroke.filled())))?;
        page.draw(&PathElement::new(line, stroke))?;
    }
    Ok(())
}

fn rows(page: &Area, panel: &Panel, series: &[Series], report: &Report) -> Result<()> {
    let value = panel.axis.points.last().map_or(0, |point| point.value);
    let at = format!("at {value} {}", panel.axis.unit).replace(" %", "%");
    let transfer = report.transfer;
    for (x, [title, first, second]) in [
        (WRITES, ["Traced", "shared-line writes", &format!("per op, {at}")]),
        (CEILINGS, ["Model", "ceiling on many cores", &format!("at {}", transfer.short())]),
    ] {
        text(page, title, (x, 52), 17, INK)?;
        text(page, first, (x, 70), 15, FAINT)?;
        text(page, second, (x, 86), 15, FAINT)?;
    }

    let traced = || series.iter().filter_map(Series::last_traffic);
    let ceiling = |traffic: Traffic| transfer.ceiling(traffic.hottest);
    let most_writes = traced().map(|traffic| traffic.writes).fold(f64::MIN_POSITIVE, f64::max);
    let highest = traced().filter_map(ceiling).fold(1.0, f64::max);
    for (index, one) in series.iter().enumerate() {
        let (y, stroke) = (112 + 26 * index as i32, stroke(index, series));
        let bar = |x: i32, share: f64, label: &str| {
            let end = x + (share * BAR).ceil() as i32;
            if share > 0.0 {
                page.draw(&Rectangle::new([(x, y - 8), (end, y + 8)], stroke.filled()))?;
            }
            text(page, label, (end + if share > 0.0 { 5 } else { 0 }, y), 15, INK)
        };
        page.draw(&PathElement::new([(NAMES, y), (NAMES + 22, y)], stroke.stroke_width(4)))?;
        text(page, one.name, (NAMES + 28, y), 15, INK)?;
        let Some(traffic) = one.last_traffic() else {
            text(page, "not traced", (WRITES, y), 15, FAINT)?;
            continue;
        };
        bar(WRITES, traffic.writes / most_writes, &writes(traffic.writes))?;
        match ceiling(traffic) {
            Some(rate) => bar(CEILINGS, rate / highest, &abbreviate(rate))?,
            None => bar(CEILINGS, 0.0, "no ceiling")?,
        }
    }
    Ok(())
}
