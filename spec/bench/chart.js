// Draws memory and speed side by side as bars, in SVG.
const COLOURS = { 'plain keys': '#8c959f', 'fixed buckets': '#d4a72c', packed: '#0969da', 'packed, grown': '#80ccff' };
const [PANEL, LABELS, BAR, TOP] = [480, 140, 15, 84];

const label = (x, y, text, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${text}</text>`;

/** `groups` is a list of [name, list of { subject, value }]. */
function panel(left, title, groups) {
  const scale = (PANEL - LABELS - 50) / Math.max(...groups.flatMap(([, bars]) => bars.map(({ value }) => value)));
  const parts = [label(left, TOP - 18, title, 'font-weight="bold" font-size="13"')];
  let y = TOP;
  for (const [name, bars] of groups) {
    parts.push(label(left + LABELS - 8, y + (bars.length * BAR) / 2 + 3, name, 'text-anchor="end"'));
    for (const { subject, value } of bars) {
      const width = Math.round(value * scale);
      parts.push(
        `<rect x="${left + LABELS}" y="${y}" width="${width}" height="${BAR - 2}" fill="${COLOURS[subject]}"/>`,
      );
      parts.push(label(left + LABELS + width + 5, y + BAR - 5, value.toFixed(0)));
      y += BAR;
    }
    y += BAR;
  }
  return { svg: parts.join('\n'), bottom: y };
}

function grouped(rows, nameOf, valueOf) {
  return [...new Set(rows.map(nameOf))].map((name) => [
    name,
    rows.filter((row) => nameOf(row) === name).map((row) => ({ subject: row.subject, value: valueOf(row) })),
  ]);
}

function chart({ memory, speed }, server, title) {
  const [{ dataset }] = speed;
  const busy = speed.filter((row) => row.server === server && row.dataset === dataset && row.mode !== 'single');
  const mode = (row) => `${row.call}, ${row.mode === 'merged' ? 'auto-pipelined' : 'not pipelined'}`;
  const panels = [
    panel(
      16,
      'Bytes per entry (less is better)',
      grouped(
        memory.filter((row) => row.server === server),
        (row) => row.dataset,
        (row) => row.used,
      ),
    ),
    panel(
      PANEL + 16,
      `Thousand calls a second, 64 in flight, ${dataset}`,
      grouped(busy, mode, (row) => row.rate / 1000),
    ),
  ];
  const legend = Object.entries(COLOURS).map(
    ([subject, colour], i) =>
      `<rect x="${PANEL + 16 + i * 115}" y="18" width="12" height="12" fill="${colour}"/>${label(PANEL + 33 + i * 115, 28, subject)}`,
  );
  const [width, height] = [2 * PANEL + 32, Math.max(...panels.map(({ bottom }) => bottom))];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}" font-family="sans-serif" font-size="11" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
${label(16, 30, title, 'font-weight="bold" font-size="16"')}
${[...legend, ...panels.map(({ svg }) => svg)].join('\n')}
</svg>
`;
}

module.exports = { chart };
