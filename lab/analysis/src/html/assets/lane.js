// The rows of a chart. Each has a name beside it, and draws itself for a view.

class Row {
  constructor(kind, title, detail, height) {
    this.height = height;
    this.canvas = svg('svg', { height, 'aria-hidden': true });
    const name = html('div', { title: detail }, html('b', {}, title), html('small', {}, detail));
    this.element = html('div', { class: `lane ${kind}` }, name, this.canvas);
  }
}

const shade = (kind, view, { from, to }) =>
  svg('rect', { class: `shade ${kind}`, x: view.x(from), width: view.x(to) - view.x(from), height: '100%' });

const upright = (kind, x) => svg('line', { class: kind, x1: x, x2: x, y2: '100%' });

class Lane extends Row {
  /** `faults` are shaded in every lane, and a gap in its own. */
  constructor(lane, faults) {
    const requests = new Requests(lane.series, 3);
    const events = new Events(lane, requests.bottom);
    super('', lane.title, lane.detail, events.bottom + 3);
    if (lane.series.length) this.element.firstChild.append(html('small', { class: 'tally' }, requests.tally));
    const shaded = [...faults, ...lane.bands.filter((it) => it.kind === 'gap')];
    Object.assign(this, { title: lane.title, events, requests, shaded });
  }

  draw(view, ticks, chosen) {
    this.targets = [];
    this.canvas.replaceChildren(
      ...this.shaded.map((band) => shade(band.kind, view, band)),
      ...ticks.map(({ time }) => upright(time ? 'grid' : 'zero', view.x(time))),
      ...this.events.draw(view, this.targets),
      ...this.requests.draw(view, this.targets),
    );
    if (chosen?.lane !== this) return;
    const [left, right] = [view.x(chosen.from) - 7, view.x(chosen.to) + 7];
    this.canvas.append(svg('rect', { class: 'chosen', x: left, y: chosen.y - 9, width: right - left, height: 18, rx: 5 }));
  }

  /** What is drawn at or near a point. A mark wins over its band, and a start over a duration. */
  at(x, y) {
    const distance = ({ left, right, isBand, isRequest }) => {
      const outside = Math.max(left - x, x - right, 0);
      return isBand ? outside + 6 : isRequest ? Math.min(Math.abs(left - x), outside + 6) : outside;
    };
    const near = this.targets.filter((it) => Math.abs(it.y - y) <= 8 && distance(it) <= 10);
    const [best] = near.sort((a, b) => distance(a) - distance(b));
    return best && { ...best.item(), y: best.y, lane: this };
  }
}

class Axis extends Row {
  constructor() {
    super('axis', '', 'Time from the trigger', 22);
  }

  draw(view, ticks) {
    const fits = ({ time, text }) => view.x(time) + textWidth(text) + 4 <= view.width;
    this.canvas.replaceChildren(
      ...ticks.map(({ time }) => upright(time ? 'grid' : 'zero', view.x(time))),
      ...ticks.filter(fits).map(({ time, text }) => svg('text', { class: 'tick', x: view.x(time) + 4, y: 15 }, text)),
    );
  }
}

/** The whole run with its failures, and where in it the view is. */
class Whole extends Row {
  constructor(run, faults) {
    super('whole', '', `Whole run, ${lengthText(run.end - run.start)}`, 22);
    const failed = run.lanes.flatMap((lane) => lane.series).filter((it) => it.kind === 'failed');
    Object.assign(this, { faults, view: new View(run.start, run.end), failures: failed.flatMap(unpack) });
  }

  draw(shown) {
    const { view } = this;
    if (view.width !== shown.width || this.failureShape === undefined) {
      view.width = shown.width;
      const pixels = new Set(this.failures.map((it) => Math.round(view.x(it.from))));
      this.failureShape = [...pixels].map((x) => `M${x} 6v9`).join('');
    }
    const left = view.x(shown.from);
    this.canvas.replaceChildren(
      svg('rect', { class: 'ground', y: 4, width: view.width, height: 13, rx: 2 }),
      ...this.faults.map((band) => shade('fault', view, band)),
      svg('path', { class: 'glyph failed', d: this.failureShape }),
      svg('rect', { class: 'window', x: left + 0.5, y: 2.5, width: Math.max(view.x(shown.to) - left - 1, 2), height: 16, rx: 2 }),
    );
  }
}
