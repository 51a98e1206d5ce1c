// Turns each explorer's table into controls, figures and charts. It only ever shows a row of that table.
// Words are read and written as text, never as markup.
"use strict";

const CHOSEN = "#0072B2", OTHER = "#b5cddd", INK = "#1c2127";
const FONT = "system-ui, sans-serif", FONT_PX = 12, BAR_PX = 26, GAP_PX = 6;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT_PX}px ${FONT}`;
const widest = (texts) => Math.ceil(Math.max(...texts.map((text) => ruler.measureText(text).width)));

function shortened(text, width) {
  const letters = [...text].slice(0, 80);
  if (widest([text]) <= width) return text;
  while (letters.length && widest([letters.join("") + "…"]) > width) letters.pop();
  return letters.join("") + "…";
}

// Each bar has a label, a number or null, the text of that number, and whether it is the chosen one.
function barChart(holder, bars, onPick) {
  const width = holder.clientWidth;
  const labels = bars.map((bar) => shortened(bar.label, 0.4 * width));
  const texts = bars.map((bar) => shortened(bar.text, 0.35 * width));
  const numbers = bars.map((bar) => bar.number ?? 0);
  const series = (fill) => ({ fill, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.7] }) });

  function drawTexts(plot) {
    const context = plot.ctx;
    context.save();
    Object.assign(context, { font: `${FONT_PX * uPlot.pxRatio}px ${FONT}`, fillStyle: INK, textAlign: "left", textBaseline: "middle" });
    texts.forEach((text, place) => {
      const end = plot.valToPos(Math.max(0, numbers[place]), "y", true);
      context.fillText(text, end + GAP_PX * uPlot.pxRatio, plot.valToPos(place, "x", true));
    });
    context.restore();
  }

  const options = {
    width,
    height: BAR_PX * bars.length + GAP_PX,
    padding: [0, widest(texts) + 2 * GAP_PX, GAP_PX, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, ori: 1, dir: -1, range: [-0.5, bars.length - 0.5] },
      y: { ori: 0, dir: 1, range: [Math.min(0, ...numbers), Math.max(0, ...numbers) || 1] },
    },
    axes: [
      {
        side: 3, size: widest(labels) + 2 * GAP_PX, gap: GAP_PX, space: 1, font: ruler.font, stroke: INK,
        splits: () => [...bars.keys()], values: () => labels, grid: { show: false }, ticks: { show: false },
      },
      { show: false, side: 2 },
    ],
    series: [{}, series(OTHER), series(CHOSEN)],
    hooks: { draw: [drawTexts] },
  };
  const only = (isChosen) => bars.map((bar) => (bar.isChosen === isChosen ? bar.number : null));
  const plot = new uPlot(options, [[...bars.keys()], only(false), only(true)], holder);
  plot.over.addEventListener("click", (event) => onPick(Math.min(bars.length - 1, Math.floor(event.offsetY / BAR_PX))));
  return plot;
}

class Explorer {
  constructor(section) {
    const { controls, start, rows } = JSON.parse(section.dataset.numbers);
    const table = section.querySelector("table");
    this.headers = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    this.points = [...table.tBodies[0].rows].map((row, place) =>
      [...row.cells].map((cell, column) => ({ cell, text: cell.textContent, number: rows[place][column] })));
    const columns = [...this.headers.keys()];
    [this.controls, this.measures] = [columns.slice(0, controls), columns.slice(controls)];
    this.start = this.chosen = this.points[start];
    this.choices = this.controls.map((control) => this.choicesOf(control));
    const open = this.controls.filter((control) => this.choices[control].length > 1);

    this.selects = this.choices.map((texts, control) => this.select(texts, (place) => this.pick(control, texts[place])));
    this.compared = open[0] ?? 0;
    this.comparing = this.select(open.map((control) => this.headers[control]), (place) => {
      this.compared = open[place];
      this.show();
    });
    this.open = open;
    const labels = this.selects.map((select, control) => element("label", {}, this.headers[control], select));
    if (open.length > 1) labels.push(element("label", {}, "Chart by", this.comparing));

    this.note = element("output");
    this.figures = element("dl");
    this.charts = this.measures
      .filter((measure) => this.points.some((point) => point[measure].number !== null))
      .map((measure) => ({ measure, holder: element("div", { role: "img" }) }));
    const charts = element("div", { className: "charts" }, ...this.charts.map(({ measure, holder }) =>
      element("figure", {}, element("figcaption", {}, this.headers[measure]), holder)));
    table.before(element("div", { className: "live" },
      element("div", { className: "controls" }, ...labels),
      this.note,
      element("div", { className: "view" }, this.figures, charts)));
    this.show();
    addEventListener("resize", () => this.draw());
  }

  choicesOf(control) {
    const cells = this.points.map((point) => point[control]);
    cells.sort((one, other) => (one.number ?? Number.MAX_VALUE) - (other.number ?? Number.MAX_VALUE));
    return [...new Set(cells.map((cell) => cell.text))];
  }

  select(texts, onChange) {
    const select = element("select", { disabled: texts.length < 2 }, ...texts.map((text) => new Option(text)));
    select.addEventListener("change", () => onChange(select.selectedIndex));
    return select;
  }

  differences(point, other) {
    return this.controls.filter((control) => point[control].text !== other[control].text);
  }

  // Where that combination was not computed, the nearest that was is shown, and the note says so.
  pick(control, text) {
    const distance = (point) =>
      (this.controls.length + 1) * this.differences(point, this.chosen).length + this.differences(point, this.start).length;
    const [nearest] = this.points.filter((point) => point[control].text === text).sort((one, other) => distance(one) - distance(other));
    const moved = this.differences(nearest, this.chosen).filter((other) => other !== control);
    const changes = moved.map((other) => `${this.headers[other]} is now ${nearest[other].text}.`);
    this.note.textContent = moved.length ? `That combination was not computed. ${changes.join(" ")}` : "";
    [this.chosen, this.compared] = [nearest, control];
    this.show();
  }

  show() {
    this.selects.forEach((select, control) => (select.selectedIndex = this.choices[control].indexOf(this.chosen[control].text)));
    this.comparing.selectedIndex = this.open.indexOf(this.compared);
    this.figures.replaceChildren(...this.measures.map((measure) => element("div", {},
      element("dt", {}, this.headers[measure]),
      element("dd", {}, ...this.chosen[measure].cell.cloneNode(true).childNodes))));
    this.draw();
  }

  draw() {
    const control = this.compared, place = (point) => this.choices[control].indexOf(point[control].text);
    const points = this.points
      .filter((point) => this.differences(point, this.chosen).every((other) => other === control))
      .sort((one, other) => place(one) - place(other));
    for (const { measure, holder } of this.charts) {
      const bars = points.map((point) => ({ ...point[measure], label: point[control].text, isChosen: point === this.chosen }));
      holder.ariaLabel = holder.title = bars.map((bar) => `${bar.label}: ${bar.text}`).join("\n");
      holder.plot?.destroy();
      holder.plot = barChart(holder, bars, (picked) => this.pick(control, bars[picked].label));
    }
  }
}

document.querySelectorAll(".explorer").forEach((section) => new Explorer(section));
