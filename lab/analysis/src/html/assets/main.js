// Each timeline is unpacked only once it comes near the screen.

async function runsOf(section) {
  const bytes = Uint8Array.from(atob(section.querySelector('script').textContent), (it) => it.charCodeAt(0));
  const runs = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
  return runs.map((run) => {
    const lanes = run.lanes.map(({ events, series }) => ({ ...events, series }));
    const prediction = { title: 'Prediction', detail: 'placed in this run', bands: run.predicted, marks: [], series: [] };
    if (run.predicted.length) lanes.unshift(prediction);
    return { ...run, lanes, focus: { from: run.focus[0], to: run.focus[1] } };
  });
}

for (const section of document.querySelectorAll('.timeline')) {
  let started;
  const start = () => (started ??= runsOf(section).then((runs) => {
    const chart = new Chart(section, runs);
    listen(chart);
    return chart;
  }));
  new IntersectionObserver((seen) => seen.some((it) => it.isIntersecting) && start(), { rootMargin: '2000px' }).observe(section);

  section.closest('article').addEventListener('click', async ({ target }) => {
    const { run, request } = target.closest('[data-run]')?.dataset ?? {};
    if (!run) return;
    const chart = await start();
    chart.open(Number(run));
    if (request) chart.visit(chart.itinerary.find((it) => it.request === request));
    section.scrollIntoView();
    chart.element.focus({ preventScroll: true });
  });
}
