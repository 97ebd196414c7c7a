// One record's timeline: which run is shown, how much of it, and what is chosen in it.

class Chart {
  constructor(section, runs) {
    const part = (name) => section.querySelector(`.${name}`);
    Object.assign(this, { section, runs, part, element: part('chart'), picker: section.querySelector('select') });
    this.hint = [...part('readout').childNodes];
    this.open(Number(this.picker.value));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  open(number) {
    const run = (this.run = this.runs.find((it) => it.number === number));
    const faults = run.lanes.flatMap((lane) => lane.bands).filter((it) => it.kind === 'fault');
    this.picker.value = number;
    this.view = new View(run.start, run.end);
    this.view.frame(run.focus);
    this.lanes = run.lanes.map((lane) => new Lane(lane, faults));
    this.whole = new Whole(run, faults);
    this.rows = [this.whole, new Axis(), ...this.lanes];
    this.stops = undefined;
    this.element.replaceChildren(...this.rows.map((row) => row.element));
    this.part('legend').replaceChildren(...legend(run));
    this.part('notes').replaceChildren(...run.notes.map((it) => html('p', { class: 'notice sentence' }, it)));
    this.part('notes').hidden = !run.notes.length;
    this.choose(undefined);
  }

  draw() {
    const { view } = this;
    view.width = this.whole.canvas.getBoundingClientRect().width || view.width;
    const ticks = view.ticks();
    this.rows.forEach((row) => row.draw(view, ticks, this.chosen));
    this.part('in-view').textContent = `${lengthText(view.length)} in view`;
  }

  choose(item) {
    this.chosen = item;
    this.part('readout').replaceChildren(...(item ? [
      html('p', {}, html('b', {}, `${item.lane.title}: ${item.label}`), `, ${whenText(item)}`),
      html('p', { class: 'sentence' }, item.text, ...(item.request ? [' More: ', html('code', {}, `lab explain RECORD --request ${item.request}`)] : [])),
    ] : this.hint));
    this.draw();
  }

  /** The events and the requests that had trouble, in time order. */
  get itinerary() {
    const of = (lane) => [...lane.events.all, ...lane.requests.troubled].map((it) => ({ ...it, lane }));
    this.stops ??= this.lanes.flatMap(of).filter((it) => !['minor', 'up'].includes(it.kind)).sort((a, b) => a.from - b.from);
    return this.stops;
  }

  /** Chooses the next stop, or the one before. */
  step(by) {
    const { itinerary, chosen, view } = this;
    const place = itinerary.indexOf(chosen);
    const now = chosen?.from ?? view.from;
    const unplaced = () => (by > 0 ? itinerary.find((it) => it.from >= now) : itinerary.findLast((it) => it.from < now));
    this.visit(place < 0 ? unplaced() : itinerary[place + by]);
  }

  visit(item) {
    if (!item) return;
    const { view } = this;
    if (item.from < view.from || item.from > view.to) view.pan(item.from - view.from - view.length / 3);
    this.choose(item);
  }
}
