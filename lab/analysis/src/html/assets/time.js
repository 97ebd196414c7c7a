// Times, which are nanoseconds from the trigger, and the stretch of them that is in view.

const UNITS = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs'], [1, 'ns']];
const NARROWEST_VIEW = 2e3;

const unitOf = (time) => UNITS.find(([size]) => Math.abs(time) >= size) ?? UNITS.at(-1);
const counted = (count) => count.toLocaleString('en');

function lengthText(length) {
  const [size, name] = unitOf(length);
  return `${Number((length / size).toPrecision(4))} ${name}`;
}

/** With as many digits as tell it from a time that is `precision` away. */
function timeText(time, precision, [size, name] = unitOf(Math.max(Math.abs(time), precision))) {
  const digits = clamp(Math.ceil(Math.log10(size / precision) - 1e-9), 0, 9);
  return time === 0 ? '0' : `${time < 0 ? '−' : '+'}${(Math.abs(time) / size).toFixed(digits)} ${name}`;
}

/** A stamp bounds one instant. Anything else lasts from one of its times to the other. */
function whenText({ from, to, isStamp }) {
  if (from === to) return `at ${timeText(from, 1e3)}`;
  const [a, b] = [from, to].map((it) => timeText(it, clamp((to - from) / 10, 1, 1e3)));
  const length = lengthText(to - from);
  return isStamp ? `between ${a} and ${b} (known to ${length})` : `from ${a} to ${b} (${length})`;
}

class View {
  width = 1;

  constructor(start, end) {
    Object.assign(this, { start, end: Math.max(end, start + NARROWEST_VIEW) });
    this.show(start, end);
  }

  get length() {
    return this.to - this.from;
  }

  /** Browsers misdraw huge coordinates, so what is out of view stays just beyond the edge. */
  x(time) {
    return clamp(((time - this.from) / this.length) * this.width, -20, this.width + 20);
  }

  timeAt(x) {
    return this.from + (x / this.width) * this.length;
  }

  has({ from, to }) {
    return to >= this.from && from <= this.to;
  }

  show(from, to) {
    const length = clamp(to - from, NARROWEST_VIEW, this.end - this.start);
    this.from = clamp((from + to - length) / 2, this.start, this.end - length);
    this.to = this.from + length;
  }

  /** Shows something with room around it. */
  frame({ from, to }) {
    const room = from === to ? Math.min(this.length / 10, 1e6) : (to - from) / 4;
    this.show(from - room, to + room);
  }

  /** The time `around` stays where it is. */
  zoom(factor, around = (this.from + this.to) / 2) {
    const by = clamp(this.length * factor, NARROWEST_VIEW, this.end - this.start) / this.length;
    this.show(around - (around - this.from) * by, around + (this.to - around) * by);
  }

  pan(by) {
    this.show(this.from + by, this.to + by);
  }

  /** Round times, far enough apart for their labels. */
  ticks() {
    const unit = unitOf(Math.max(-this.from, this.to));
    const room = textWidth(timeText(this.to, this.length / 20, unit)) + 24;
    const least = (this.length * room) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((it) => it * power).find((it) => it >= least);
    const ticks = [];
    for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
      ticks.push({ time, text: timeText(time, step, unit) });
    }
    return ticks;
  }
}
