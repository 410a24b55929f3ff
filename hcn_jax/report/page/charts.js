// Bars and curves.

const bar = (share) => h("span.bar", { "--share": Math.max(0, Math.min(share, 1)) });

/** Rows of [label, share of the bar, text]. */
const barRow = ([label, share, text]) => h("li", h("span.label", label), bar(share), h("span.value", text));
const bars = (rows, pageSize = 12) => paged("ul.bars", rows, barRow, pageSize);

/** Round numbers, evenly spaced, from at most `low` to at least `high`. */
function ticks(low, high) {
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, k) => (first + k) * step);
}

/** A line through [step, value] points. */
function curve(title, points) {
  const values = points.map(([, value]) => value);
  const levels = ticks(Math.min(0, ...values), Math.max(...values));
  const lastStep = points.at(-1)[0];
  const x = (step) => 44 + (266 * step) / (lastStep || 1);
  const y = (value) => 150 - (140 * (value - levels[0])) / (levels.at(-1) - levels[0]);
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);
  return h(
    "figure.panel.curve",
    h("figcaption", h("span", title), h("b", number(values.at(-1)))),
    svg(
      "svg",
      { viewBox: "0 0 320 174", role: "img", "aria-label": `${title} from ${values[0]} to ${values.at(-1)}` },
      levels.map((level) => [
        svg("line", { x1: 44, x2: 310, y1: y(level), y2: y(level) }),
        label(number(level), 38, y(level) + 4, "end"),
      ]),
      label("0", 44, 168, "start"),
      label(`step ${lastStep.toLocaleString("en")}`, 310, 168, "end"),
      svg("polyline", { points: points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ") }),
      svg("circle", { cx: x(lastStep), cy: y(values.at(-1)), r: 3 }),
    ),
  );
}
