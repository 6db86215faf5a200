// The timeline. A frame costs a few binary searches for each pixel, however many slices there are.
const { pipes, stepsPerUs, timelines } = JSON.parse(document.getElementById("data").textContent);
const LABELS = 168, AXIS = 22, ROW = 20, MAX_HEIGHT = 478;
const tip = document.getElementById("tip");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const readable = (us) => (us < 1 ? `${(us * 1000).toFixed(1)} ns` : `${us.toFixed(3)} us`);

// The first index in [low, high) whose value is above `limit`.
function above(values, limit, low, high) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (values[middle] > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

async function unpack({ count, laneSizes, activities, columns }) {
  const text = atob(columns), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const steps = new Float64Array(buffer, 0, 2 * count);
  const [activity, detail] = [16, 20].map((offset) => new Uint32Array(buffer, offset * count, count));
  const starts = new Float64Array(count), ends = new Float64Array(count), busyBefore = new Float64Array(count + 1);
  const isWait = (index) => activities[activity[index]][1] === "wait";
  let time = 0, first = Infinity, last = 0;
  for (let index = 0; index < count; index++) {
    starts[index] = (time += steps[2 * index]) / stepsPerUs;
    ends[index] = (time += steps[2 * index + 1]) / stepsPerUs;
    busyBefore[index + 1] = busyBefore[index] + (isWait(index) ? 0 : ends[index] - starts[index]);
    [first, last] = [Math.min(first, starts[index]), Math.max(last, ends[index])];
  }
  const bounds = [0];
  for (const size of laneSizes) bounds.push(bounds.at(-1) + size);
  const rows = [];
  for (let core = 0; core * pipes.length < laneSizes.length; core++) {
    const lanes = pipes.map(([pipe, title, fill]) => ({ core, lane: core * pipes.length + pipe, title, fill }));
    rows.push(...lanes.filter(({ lane }) => laneSizes[lane]));
  }
  for (const row of rows) [row.low, row.high] = bounds.slice(row.lane, row.lane + 2);
  return { activities, activity, detail, starts, ends, busyBefore, isWait, rows, first, last };
}

class Timeline {
  constructor(article, slices) {
    Object.assign(this, slices, { from: slices.first, to: slices.last, picked: null });
    this.frame = article.querySelector(".timeline");
    this.canvas = article.querySelector("canvas");
    this.range = article.querySelector("output");
    this.rowOf = new Map(this.rows.map(({ lane }, row) => [lane, row]));
    this.canvas.parentElement.style.height = `${AXIS + ROW * this.rows.length}px`;
    this.listen(article);
    new ResizeObserver(() => this.draw()).observe(this.frame);
  }

  listen(article) {
    const { canvas } = this;
    this.frame.onscroll = () => this.draw();
    canvas.onwheel = (event) => {
      if (event.offsetX < LABELS) return;
      event.preventDefault();
      this.move(event.deltaX / this.scale);
      this.zoom(1.003 ** event.deltaY, this.timeAt(event.offsetX));
    };
    canvas.ondblclick = (event) => this.zoom(0.25, this.timeAt(event.offsetX));
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointerleave = () => (tip.hidden = true);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return this.explain(event);
      this.frame.scrollTop -= event.movementY;
      this.move(-event.movementX / this.scale);
    };
    canvas.onkeydown = ({ key }) => {
      const step = { ArrowLeft: -0.2, ArrowRight: 0.2 }[key], factor = { "+": 0.5, "=": 0.5, "-": 2 }[key];
      if (step) this.move(step * (this.to - this.from));
      if (factor) this.zoom(factor);
    };
    for (const button of article.querySelectorAll("[data-zoom]")) button.onclick = () => this.zoom(+button.dataset.zoom);
    for (const line of article.querySelectorAll("[data-place]")) {
      line.onclick = () => {
        this.picked = line.classList.contains("picked") ? null : line.dataset.place;
        article.querySelector(".picked")?.classList.remove("picked");
        line.classList.toggle("picked", this.picked !== null);
        this.draw();
      };
    }
  }

  get scale() { return (this.frame.clientWidth - LABELS) / (this.to - this.from); }
  timeAt(x) { return this.from + (x - LABELS) / this.scale; }
  top(row) { return AXIS + ROW * row - this.frame.scrollTop; }
  move(by) { this.show(this.from + by, this.to - this.from); }

  zoom(factor, centre = (this.from + this.to) / 2) {
    const span = this.to - this.from, wanted = Math.min(Math.max(span * factor, 0.01), this.last - this.first);
    this.show(centre - ((centre - this.from) * wanted) / span, wanted);
  }

  show(from, span) {
    this.from = Math.max(this.first, Math.min(from, this.last - span));
    this.to = this.from + span;
    tip.hidden = true;
    this.pending ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.pending = null;
    const { canvas } = this, width = this.frame.clientWidth;
    const height = Math.min(MAX_HEIGHT, AXIS + ROW * this.rows.length);
    if (width <= LABELS) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d"), arrows = [];
    [this.paper, this.wash, this.dim, this.ink] = ["--paper", "--wash", "--dim", "--ink"].map(colour);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const visible = [...this.rows.entries()].filter(([row]) => this.top(row) > AXIS - ROW && this.top(row) < height);
    for (const [row, lane] of visible) {
      pen.fillStyle = lane.core % 2 ? this.wash : this.paper;
      pen.fillRect(0, this.top(row), width, ROW);
      pen.fillStyle = this.ink;
      if (this.rows[row - 1]?.core !== lane.core) pen.fillText(`core ${lane.core}`, 6, this.top(row) + 14);
      pen.fillText(lane.title, 62, this.top(row) + 14);
      const low = above(this.ends, this.from, lane.low, lane.high), high = above(this.starts, this.to, low, lane.high);
      if (high - low > width) this.drawDensity(pen, this.top(row), lane, low, high, width);
      else this.drawSlices(pen, row, lane, low, high, arrows);
    }
    if (arrows.length < 300) this.drawArrows(pen, arrows);
    this.drawAxis(pen, width);
    this.range.value = `${this.from.toFixed(3)} to ${this.to.toFixed(3)} us`;
  }

  strength(index) { return this.picked && this.activities[this.activity[index]][2] !== this.picked ? 0.2 : 1; }

  drawSlices(pen, row, { fill, lane }, low, high, arrows) {
    const { scale } = this, y = this.top(row);
    for (let index = low; index < high; index++) {
      const left = LABELS + Math.max(0, this.starts[index] - this.from) * scale;
      const size = LABELS + (Math.min(this.ends[index], this.to) - this.from) * scale - left;
      const name = this.activities[this.activity[index]][0];
      pen.globalAlpha = this.strength(index);
      pen.fillStyle = this.isWait(index) ? this.dim : fill;
      if (this.isWait(index)) {
        pen.fillRect(left, y + ROW / 2, size, 1);
        const source = this.rowOf.get(this.detail[index]);
        if (this.detail[index] !== lane && source !== undefined && size > 6 && this.ends[index] <= this.to) {
          arrows.push([left + size, this.top(source) + ROW / 2, y + ROW / 2]);
        }
        continue;
      }
      pen.fillRect(left, y + 2, size > 3 ? size - 1 : Math.max(size, 0.5), ROW - 4);
      pen.fillStyle = "#fff";
      if (size > 6.2 * name.length + 8) pen.fillText(name, left + 4, y + 14);
    }
    pen.globalAlpha = 1;
  }

  // Each pixel's bar is as tall as the share of its time in which the pipe was busy.
  drawDensity(pen, y, { fill }, low, high, width) {
    const { scale } = this;
    let before = 0, index = low;
    pen.fillStyle = fill;
    for (let x = LABELS; x <= width; x++) {
      const time = this.from + (x - LABELS) / scale;
      index = above(this.ends, time, index, high);
      const partial = index < high && !this.isWait(index) ? Math.max(0, time - this.starts[index]) : 0;
      const busy = this.busyBefore[index] + partial, size = (busy - before) * scale * (ROW - 4);
      pen.globalAlpha = this.strength(Math.min(index, high - 1));
      if (x > LABELS && size > 0) pen.fillRect(x - 1, y + ROW - 2 - Math.max(size, 1), 1, Math.max(size, 1));
      before = busy;
    }
    pen.globalAlpha = 1;
  }

  drawArrows(pen, arrows) {
    pen.fillStyle = this.ink;
    for (const [x, from, to] of arrows) {
      const back = to - Math.sign(to - from) * 5;
      pen.fillRect(x - 0.5, from, 1, back - from);
      pen.fill(new Path2D(`M${x} ${to}L${x - 3} ${back}H${x + 3}Z`));
    }
  }

  drawAxis(pen, width) {
    const least = 110 / this.scale, power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((digit) => digit * power >= least);
    pen.fillStyle = this.paper;
    pen.fillRect(0, 0, width, AXIS);
    pen.fillStyle = this.dim;
    pen.fillText("estimated microseconds", 6, 14);
    for (let tick = Math.ceil(this.from / step); tick * step < this.to; tick++) {
      const x = LABELS + (tick * step - this.from) * this.scale;
      pen.fillRect(x, 4, 1, AXIS - 4);
      pen.fillText((tick * step).toFixed(Math.max(0, -Math.floor(Math.log10(step)))), x + 4, 14);
    }
  }

  explain({ offsetX, offsetY, clientX, clientY }) {
    const row = this.rows[Math.floor((offsetY - AXIS + this.frame.scrollTop) / ROW)], time = this.timeAt(offsetX);
    const index = row && offsetX >= LABELS && offsetY >= AXIS ? above(this.ends, time, row.low, row.high) : Infinity;
    tip.hidden = !(index < row?.high && this.starts[index] <= time + 2 / this.scale);
    if (tip.hidden) return;
    const [name, kind, place, text] = this.activities[this.activity[index]];
    const size = kind === "wait" ? "" : `, ${this.detail[index]} ${kind === "vector" ? "repeats" : "bytes"}`;
    const length = readable(this.ends[index] - this.starts[index]);
    tip.textContent = `${name}${size}: ${length} from ${this.starts[index].toFixed(3)} us\n${place}  ${text}`;
    tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${clientY + 18}px`;
  }
}

const chooser = document.getElementById("launch");

async function open() {
  for (const article of document.querySelectorAll("article")) article.hidden = article.dataset.launch !== chooser.value;
  const packed = timelines[chooser.value], article = document.querySelector("article:not([hidden])");
  delete timelines[chooser.value];
  if (packed) new Timeline(article, await unpack(packed));
}

function follow() {
  const number = location.hash.replace("#launch-", "");
  if ([...chooser.options].some(({ value }) => value === number)) chooser.value = number;
  open();
}

chooser.onchange = () => (location.hash = `launch-${chooser.value}`);
addEventListener("hashchange", follow);
follow();
