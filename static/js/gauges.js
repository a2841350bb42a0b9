// A workspace's CPU, memory and disk: the figure now, over a chart of the last hour that it ran.
import uPlot from "../vendor/uplot/uPlot.esm.js";

const EVERY_MS = 5000;
const GAP_S = 30;
const LEAST_SPAN_S = 120;

const bytes = (count) => (count < 2 ** 30 ? `${Math.round(count / 2 ** 20)} MiB` : `${+(count / 2 ** 30).toFixed(1)} GiB`);
const GAUGES = {
  cpu: { colour: "--accent", format: (percent) => `${Math.round(percent)}%`, read: (sample) => [sample.cpu_percent, 100] },
  memory: { colour: "--info", format: bytes, read: (sample) => [sample.memory_used_bytes, sample.memory_total_bytes] },
  disk: { colour: "--ok", format: bytes, read: (sample) => [sample.disk_used_bytes, sample.disk_total_bytes] },
};

const root = document.querySelector(".gauges");
const token = (name) => getComputedStyle(root).getPropertyValue(name);
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const charts = new Map();

function newChart(frame, colour) {
  const size = () => ({ width: frame.clientWidth, height: frame.clientHeight });
  const axis = { stroke: () => token("--muted"), font: `11px ${token("--font")}`, ticks: { show: false } };
  const chart = new uPlot(
    {
      ...size(),
      padding: [4, 0, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { range: (_, first, last) => [Math.min(first, last - LEAST_SPAN_S), last] }, y: { range: [0, 1] } },
      axes: [
        { ...axis, size: 22, space: 80, incrs: [60, 300, 900, 3600, 21_600], grid: { show: false }, values: (_, at) => at.map((time) => clock.format(time * 1000)) },
        { ...axis, size: 0, splits: [0, 0.5, 1], values: () => [], grid: { stroke: () => token("--border"), width: 1 } },
      ],
      series: [{}, { stroke: () => token(colour), fill: () => `${token(colour)}22`, width: 2, points: { show: false } }],
    },
    [[], []],
    frame,
  );
  new ResizeObserver(() => frame.clientWidth && chart.setSize(size())).observe(frame);
  return chart;
}

function draw(card, { items, running }) {
  const { colour, format, read } = GAUGES[card.dataset.gauge];
  const [used, total] = running && items.length ? read(items.at(-1)) : [];
  card.querySelector("strong").textContent = total ? format(used) : "–";
  card.querySelector("span").textContent = running ? (total && format === bytes ? `of ${bytes(total)}` : "") : "not running";
  const times = [];
  const shares = [];
  for (const sample of items) {
    const time = Date.parse(sample.at) / 1000;
    const [part, whole] = read(sample);
    if (time - times.at(-1) > GAP_S) {
      times.push(time - 1); // it slept, so the line breaks
      shares.push(null);
    }
    times.push(time);
    shares.push(part / whole);
  }
  if (!charts.has(card)) charts.set(card, newChart(card.querySelector(".gauge"), colour));
  charts.get(card).setData([times, shares]);
}

async function refresh() {
  if (document.hidden || !root.offsetParent) return;
  const response = await fetch(root.dataset.url, { headers: { "HX-Request": "true" } }).catch(() => null);
  if (!response?.ok) return;
  const samples = await response.json();
  for (const card of root.children) draw(card, samples);
}

new IntersectionObserver(refresh).observe(root);
document.body.addEventListener("changed", refresh);
setInterval(refresh, EVERY_MS);
