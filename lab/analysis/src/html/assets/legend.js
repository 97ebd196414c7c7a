// The key to a run's chart. It names only what that run has.

const glyphKey = (kind) => () => svg('path', { class: `glyph ${kind}`, d: GLYPHS[kind](11, 9) });
const bandKey = (kind) => () => bandShape(kind, 1, 21, 9);

const KEYS = [
  ['served', 'served', glyphKey('served')],
  ['masked', 'served only on a retry', glyphKey('masked')],
  ['failed', 'failed', glyphKey('failed')],
  ['failed', 'until it ended', () => svg('path', { class: 'lasts failed', d: 'M1 9H21v-2v4' })],
  ['bundle', 'several requests', () => svg('path', { class: 'bundle served', d: 'M1 5h20v8H1z' })],
  ['event', 'event', () => markShape('event', 11, 11, 9)],
  ['event', 'its bounds, zoomed in', () => markShape('event', 2, 20, 9)],
  ['minor', 'other update', () => markShape('minor', 11, 11, 9)],
  ['gap', 'vulnerable gap: the pod has closed, and the node still uses it', bandKey('gap')],
  ['margin', 'safe margin: the node has dropped the pod, and it still listens', bandKey('margin')],
  ['fault', 'fault', bandKey('fault')],
  ['predicted', 'predicted', bandKey('predicted')],
];

function legend({ lanes }) {
  const drawn = lanes.flatMap((lane) => [...lane.bands, ...lane.marks, ...lane.series]);
  const kinds = new Set(drawn.map((it) => it.kind));
  if (drawn.some((it) => it.counts?.some((count) => count > 1))) kinds.add('bundle');
  return KEYS.filter(([kind]) => kinds.has(kind)).map(([, words, shape]) =>
    html('li', {}, svg('svg', { width: 22, height: 18, 'aria-hidden': true }, shape()), words));
}
