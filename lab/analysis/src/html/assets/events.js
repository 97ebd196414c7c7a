// Drawing a lane's events: bands for what lasts, marks for stamps, and their labels.

const BAND_ROW = 20;
const LABEL_ROW = 13;

const bandShape = (kind, left, right, y) =>
  svg('rect', { class: `band ${kind}`, x: left, y: y - 8, width: Math.max(right - left, 1.5), height: 16, rx: 2 });

/** A diamond, until its two bounds can be told apart. */
function markShape(kind, left, right, y) {
  const d = right - left < 5
    ? `M${(left + right) / 2} ${y - 4}l4 4l-4 4l-4 -4z`
    : `M${left} ${y - 6}v12M${right} ${y - 6}v12M${left} ${y - 0.5}H${right}v1H${left}z`;
  return svg('path', { class: `mark ${kind}`, d });
}

class Events {
  constructor({ bands, marks, series }, top) {
    const ends = [];
    this.bands = bands.toSorted((a, b) => a.from - b.from).map((band) => {
      const free = ends.findIndex((end) => end <= band.from);
      const row = free < 0 ? ends.length : free;
      ends[row] = band.to;
      return { ...band, y: top + (row + 0.5) * BAND_ROW };
    });
    const rows = Math.max(ends.length, marks.length ? 1 : 0);
    this.labelsTop = top + rows * BAND_ROW;
    this.marks = marks.toSorted((a, b) => a.to - b.to).map((mark) => ({ ...mark, isStamp: true, y: this.labelsTop - BAND_ROW / 2 }));
    const labelled = [...bands, ...marks].filter((it) => !['up', 'down', 'minor'].includes(it.kind));
    // A node's events are far apart, and its lane is tall already.
    this.labelRows = Math.min(labelled.length, series.length ? 2 : 3);
    this.bottom = this.labelsTop + this.labelRows * LABEL_ROW;
  }

  get all() {
    return [...this.bands, ...this.marks];
  }

  /** Gives the shapes, and adds what can be pointed at to `targets`. */
  draw(view, targets) {
    const [shapes, flags] = [[], []];
    const marks = this.marks.filter((it) => view.has(it));
    for (const band of this.bands.filter((it) => view.has(it))) {
      const [left, right, { y }] = [view.x(band.from), view.x(band.to), band];
      shapes.push(bandShape(band.kind, left, right, y));
      targets.push({ left, right, y, isBand: true, item: () => band });
      const x = roomFor(band.label, [Math.max(left, 0), Math.min(right, view.width)], marks.map((it) => [view.x(it.from), view.x(it.to)]));
      if (x !== undefined) shapes.push(svg('text', { x, y: y + 4 }, band.label));
      else if (!['up', 'down'].includes(band.kind)) flags.push({ left, right, y, label: band.label });
    }
    let lastMinor = -Infinity;
    for (const mark of marks) {
      const [left, right, { y }] = [view.x(mark.from), view.x(mark.to), mark];
      if (mark.kind !== 'minor') flags.push({ left, right, y, label: mark.label });
      else if (right - lastMinor < 2) continue;
      else lastMinor = right;
      shapes.push(markShape(mark.kind, left, right, y));
      targets.push({ left, right, y, item: () => mark });
    }
    return [...this.labels(view, flags), ...shapes];
  }

  /** From right to left, each as high as it fits. One that fits nowhere is read by pointing. */
  labels(view, flags) {
    const takenFrom = Array(this.labelRows).fill(Infinity);
    return gathered(flags, view).reverse().flatMap(({ x, y, wordings }) => {
      const tries = wordings.map((label) => {
        const width = textWidth(label) + 8;
        const left = Math.max(x + width > view.width ? x - width : x, 0);
        return { label, left, row: takenFrom.findIndex((taken) => left + width <= taken) };
      });
      const { label, left, row } = tries.find((it) => it.row >= 0) ?? {};
      if (!label) return [];
      for (let above = 0; above < row; above++) takenFrom[above] = Math.min(takenFrom[above], x);
      takenFrom[row] = left;
      const middle = this.labelsTop + (row + 0.4) * LABEL_ROW;
      return [
        svg('path', { class: 'leader', d: `M${x} ${y}V${middle}h${left < x ? -3 : 3}` }),
        svg('text', { x: left + 4, y: middle + 4 }, label),
      ];
    });
  }
}

/** From left to right. Things that are drawn on one spot share a label, which has them in order. */
function gathered(flags, view) {
  const spots = [];
  const placed = flags.map((it) => ({ ...it, x: (Math.max(it.left, 0) + Math.min(it.right, view.width)) / 2 }));
  for (const { x, y, label } of placed.sort((a, b) => a.x - b.x)) {
    if (x - spots.at(-1)?.x < 16) spots.at(-1).labels.push(label);
    else spots.push({ x, y, labels: [label] });
  }
  return spots.map(({ x, y, labels }) => {
    const all = labels.join(' · ');
    const fits = labels.length === 1 || textWidth(all) < Math.max(x, view.width - x) - 8;
    const brief = labels.length > 1 ? [`${labels[0]} · ${labels.length - 1} more`, `${labels.length} events`] : [];
    return { x, y, wordings: fits ? [all, ...brief] : brief };
  });
}

/** Where a label begins inside a band, clear of the marks on it. */
function roomFor(label, [left, right], marks) {
  const width = textWidth(label) + 16;
  const starts = [left, ...marks.map(([, end]) => end).filter((it) => it > left)];
  const isClear = (x) => x + width <= right && marks.every(([from, to]) => to <= x || from >= x + width);
  const start = starts.find(isClear);
  return start === undefined ? undefined : start + 8;
}
