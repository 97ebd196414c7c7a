// Buttons, keys, wheel and pointer.

const COMMANDS = {
  in: ({ view, chosen }) => view.zoom(0.5, chosen && view.has(chosen) ? clamp(chosen.from, view.from, view.to) : undefined),
  out: ({ view }) => view.zoom(2),
  earlier: ({ view }) => view.pan(-view.length / 5),
  later: ({ view }) => view.pan(view.length / 5),
  whole: ({ view }) => view.show(view.start, view.end),
  focus: ({ view, run }) => view.frame(run.focus),
  chosen: ({ view, chosen }) => chosen && view.frame(chosen),
  next: (chart) => chart.step(1),
  previous: (chart) => chart.step(-1),
  leave: (chart) => (chart.choose(undefined), chart.element.blur()),
};

const COMMAND_KEYS = {
  '+': 'in', '=': 'in', '-': 'out', ArrowLeft: 'earlier', ArrowRight: 'later', 0: 'whole', f: 'focus',
  Enter: 'chosen', n: 'next', p: 'previous', Escape: 'leave',
};

function listen(chart) {
  const { section, element, picker } = chart;
  const command = (name) => (COMMANDS[name](chart), chart.draw());
  const xOf = (event) => event.clientX - chart.whole.canvas.getBoundingClientRect().left;
  let drag;

  function point(event) {
    for (const lane of chart.lanes) {
      const item = lane.at(xOf(event), event.clientY - lane.canvas.getBoundingClientRect().top);
      if (item) return chart.choose(item);
    }
  }

  function move(event) {
    const { view, whole } = chart;
    if (drag.onWhole) view.pan(whole.view.timeAt(xOf(event)) - (view.from + view.to) / 2);
    else view.pan(drag.time - view.timeAt(xOf(event)));
    chart.draw();
  }

  picker.addEventListener('change', () => chart.open(Number(picker.value)));
  for (const button of section.querySelectorAll('[data-command]')) {
    button.addEventListener('click', () => command(button.dataset.command));
  }
  element.addEventListener('keydown', (event) => {
    const name = COMMAND_KEYS[event.key];
    if (!name || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    command(name);
  });
  // Until the chart is clicked, the wheel scrolls the page. A pinch comes with Ctrl.
  element.addEventListener('wheel', (event) => {
    const { view } = chart;
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      view.pan(((event.deltaX * pixels) / view.width) * view.length);
    } else if (event.ctrlKey || event.metaKey || document.activeElement === element) {
      view.zoom(2 ** ((event.deltaY * pixels) / 200), view.timeAt(clamp(xOf(event), 0, view.width)));
    } else return;
    event.preventDefault();
    chart.draw();
  }, { passive: false });
  element.addEventListener('pointerdown', (event) => {
    if (event.button) return;
    drag = { time: chart.view.timeAt(xOf(event)), onWhole: chart.whole.canvas.contains(event.target) };
    element.setPointerCapture(event.pointerId);
    element.focus({ preventScroll: true });
    (drag.onWhole ? move : point)(event);
  });
  element.addEventListener('pointermove', (event) => (drag ? move : point)(event));
  element.addEventListener('lostpointercapture', () => (drag = undefined));
  element.addEventListener('dblclick', () => command('chosen'));
}
