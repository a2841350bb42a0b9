// Stacked bars of cost by day, drawn in #usage-chart from the JSON in #usage-data.
import uPlot from "../vendor/uplot/uPlot.esm.js";

const HEIGHT = 240;
const TOKENS = ["--accent", "--info", "--ok"];

const frame = document.getElementById("usage-chart");
const { days, series } = JSON.parse(document.getElementById("usage-data").textContent);
const token = (name) => () => getComputedStyle(frame).getPropertyValue(name);
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
const dayAt = (index) => (days[index] ? day.format(new Date(days[index])) : "");
const dollars = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 2,
  maximumSignificantDigits: 2,
  roundingPriority: "morePrecision",
}).format;

// uPlot does not stack: each bar reaches up to the running total, and the tallest is drawn first.
let tops = days.map(() => 0);
const layers = Object.entries(series).map(([label, costs], index) => {
  tops = tops.map((top, at) => top + costs[at]);
  return { label, costs, tops, colour: token(TOKENS[index]) };
});
layers.reverse();

const axis = { stroke: token("--muted"), font: `12px ${token("--font")()}`, ticks: { show: false } };
const chart = new uPlot(
  {
    width: frame.clientWidth,
    height: HEIGHT,
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: {
      x: { time: false, range: [-0.6, days.length - 0.4] },
      y: { range: (_, low, high) => [0, high * 1.1 || 1] },
    },
    axes: [
      { ...axis, size: 30, space: 70, incrs: [1, 2, 7, 14], grid: { show: false }, values: (_, at) => at.map(dayAt) },
      { ...axis, size: 70, grid: { stroke: token("--border"), width: 1 }, values: (_, at) => at.map(dollars) },
    ],
    series: [
      { label: "Day", value: (_, at) => (at === null ? "all" : dayAt(at)) },
      ...layers.map(({ label, costs, colour }) => ({
        label,
        fill: colour,
        width: 0,
        paths: uPlot.paths.bars({ size: [0.7, 40] }),
        points: { show: false },
        value: (_, top, which, at) => dollars(at === null ? costs.reduce((sum, cost) => sum + cost) : costs[at]),
      })),
    ],
  },
  [days.map((_, at) => at), ...layers.map((layer) => layer.tops)],
  frame,
);

new ResizeObserver(() => chart.setSize({ width: frame.clientWidth, height: HEIGHT })).observe(frame);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw(false, true));
