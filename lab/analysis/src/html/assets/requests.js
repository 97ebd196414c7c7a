// Drawing the requests of one node's client: a row for each of served, masked and failed.

const REQUEST_ROW = 14;

const GLYPHS = {
  served: (x, y) => `M${x} ${y - 4}v8`,
  masked: (x, y) => `M${x} ${y - 4}l4 7.5h-8z`,
  failed: (x, y) => `M${x - 3.5} ${y - 3.5}l7 7m0 -7l-7 7`,
};

/** A series has columns, in microseconds, whose starts and ids count from the one before. */
function unpack(series) {
  let [start, id] = [0, 0];
  return series.starts.map((step, index) => {
    [start, id] = [start + step, id + series.ids[index]];
    const [from, to] = [start * 1e3, (start + series.lengths[index]) * 1e3];
    return { from, to, id, count: series.counts[index], story: series.stories[index], series };
  });
}

function describe({ from, to, id, count, story, series: { ending, title } }, hidden = 0) {
  const more = hidden ? ` (and ${counted(hidden)} more on this spot)` : '';
  if (count > 1) {
    const text = `${title}. They are bundled to keep this file small, and began in this time.`;
    return { from, to, label: `${counted(count)} requests, ${ending}${more}`, text };
  }
  const [request, summary] = story ?? [];
  return { from, to, request, label: `request ${id}, ${ending}${more}`, text: summary && summary !== title ? `${title}: ${summary}.` : `${title}.` };
}

class Requests {
  constructor(allSeries, top) {
    const rows = Object.keys(GLYPHS).map((kind) => {
      const requests = allSeries.filter((it) => it.kind === kind).flatMap(unpack);
      return { kind, requests: requests.sort((a, b) => a.from - b.from) };
    });
    this.rows = rows.filter((row) => row.requests.length);
    this.rows.forEach((row, index) => (row.y = top + (index + 0.5) * REQUEST_ROW));
    this.bottom = top + this.rows.length * REQUEST_ROW;
  }

  /** Those that failed or were masked. */
  get troubled() {
    return this.rows.filter((row) => row.kind !== 'served')
      .flatMap(({ requests, y }) => requests.map((it) => ({ ...describe(it), y })));
  }

  /** Such as `3 of 417 failed`. */
  get tally() {
    const sum = (rows) => counted(rows.flatMap((row) => row.requests).reduce((total, it) => total + it.count, 0));
    return `${sum(this.rows.filter((row) => row.kind === 'failed'))} of ${sum(this.rows)} failed`;
  }

  /** Of the requests that begin in one pixel, the first stands for all, and says how many they are. */
  draw(view, targets) {
    return this.rows.flatMap(({ kind, requests, y }) => {
      let [glyphs, lasts, bundles, lastPixel, reach] = ['', '', '', -Infinity, -Infinity];
      let spot;
      for (const request of requests) {
        if (request.from > view.to) break;
        if (request.to < view.from) continue;
        const [left, right] = [view.x(request.from), view.x(request.to)];
        const isNew = Math.round(left) > lastPixel;
        spot = isNew ? { count: 0 } : spot;
        spot.count += request.count;
        if (!isNew && right < reach + 1) continue;
        [lastPixel, reach] = [Math.round(left), Math.max(reach, right)];
        if (request.count > 1) bundles += `M${left} ${y - 4}H${Math.max(right, left + 1)}v8H${left}z`;
        else if (right - left > 1) lasts += `M${left} ${y}H${right}v-2v4`;
        if (request.count === 1 || (kind !== 'served' && isNew)) glyphs += GLYPHS[kind](left, y);
        const here = spot;
        targets.push({ left, right, y, isRequest: true, item: () => describe(request, left < 0 ? 0 : here.count - request.count) });
      }
      return Object.entries({ bundle: bundles, lasts, glyph: glyphs })
        .map(([shape, d]) => svg('path', { class: `${shape} ${kind}`, d }));
    });
  }
}
