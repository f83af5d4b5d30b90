// Turns results into Markdown. `render` gives every figure with its target, and `forPage` what a user needs.
const prettier = require('prettier');
const { RELEASED } = require('./plans');
const { SCENARIOS } = require('./scenarios');

const unique = (rows, key) => [...new Set(rows.map((row) => row[key]))];
const find = (rows, wanted) => rows.find((row) => Object.entries(wanted).every(([key, value]) => row[key] === value));
const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
const title = (server) =>
  server
    .replace(/^./, (first) => first.toUpperCase())
    .replace('-', ' ')
    .replace(' cluster', ', 3-node Cluster');

const isMet = ({ value, least = -Infinity, most = Infinity }) => value >= least && value <= most;
const bounds = ({ least, most }) =>
  least && most ? `${least} to ${most}` : least ? `≥ ${least}` : most ? `≤ ${most}` : '';

function targets(rows) {
  const servers = unique(rows, 'server');
  const cell = (row) =>
    !row
      ? ''
      : isMet(row)
        ? row.value.toFixed(2)
        : `**${row.value.toFixed([row.least, row.most].includes(Number(row.value.toFixed(2))) ? 3 : 2)}, missed**`;
  const line = (name) => {
    const own = servers.map((server) => find(rows, { name, server }));
    const target = [...new Set(own.flatMap((row) => (row && bounds(row)) || []))].join('; ');
    const onlyOn = own.filter((row) => row && bounds(row)).length === 1 && own.filter(Boolean).length > 1;
    return [name, onlyOn ? `${target} on ${title(own.find(bounds).server)}` : target, ...own.map(cell)];
  };
  const [head, ...lines] = [['Figure', 'Target', ...servers.map(title)], ...unique(rows, 'name').map(line)].map(
    (cells) => (rows.some(bounds) ? cells : cells.toSpliced(1, 1)),
  );
  return table(head, lines);
}

/** The figures of plain keys, packed keys and compressed ones, in one cell. */
const sideBySide = (rows, wanted, show) =>
  rows
    .filter((row) => find([row], wanted))
    .map(show)
    .join(' / ');

function memory(rows) {
  const servers = unique(rows, 'server');
  const line = (dataset) => [
    dataset,
    ...servers.map((server) => sideBySide(rows, { dataset, server }, ({ used }) => used.toFixed(0))),
    sideBySide(rows, { dataset, server: servers[0] }, ({ rss }) => rss.toFixed(0)),
  ];
  return table(['Data', ...servers.map(title), `RSS on ${title(servers[0])}`], unique(rows, 'dataset').map(line));
}

/** One line for each name, and one column for each server. */
function byServer(rows, heading, cell) {
  const servers = unique(rows, 'server');
  const line = (name) => [name, ...servers.map((server) => cell(find(rows, { name, server })))];
  return table([heading, ...servers.map(title)], unique(rows, 'name').map(line));
}

function speed({ ratios, costs }) {
  const cell = ({ rate, spread, cpu, clientCpu }) =>
    `${Math.round(rate).toLocaleString('en')} ±${(spread * 100).toFixed(0)}% / ${cpu.toFixed(1)} / ${clientCpu.toFixed(1)}`;
  return `${targets(ratios)}\n\n${byServer(costs, 'Calls a second / server CPU per call, µs / client CPU per call, µs', cell)}`;
}

function profile(rows) {
  const command = ({ command, calls, time }) => `${command.toUpperCase()} ${time.toFixed(1)} (${calls.toFixed(2)})`;
  const line = ({ name, server, cpu, commands }) => [
    name,
    title(server),
    cpu.toFixed(1),
    commands
      .filter(({ calls, time }) => calls >= 0.005 || time >= 0.05)
      .map(command)
      .join(', '),
  ];
  return table(['Work', 'Server', 'Server CPU per call, µs', 'Commands: µs per call (runs per call)'], rows.map(line));
}

/** A line that has lost more than a tenth of its rate is marked. */
function against(rows) {
  const line = ({ name, rate, spread, cpu, clientCpu, calls }) => [
    name,
    `${rate < 0.9 ? `**${rate.toFixed(2)}, slower**` : rate.toFixed(2)} ±${(spread * 100).toFixed(0)}%`,
    cpu.toFixed(2),
    clientCpu.toFixed(2),
    Math.round(calls).toLocaleString('en'),
  ];
  return table(['Against the commit', 'Rate', 'Server CPU', 'Client CPU', 'Calls a second'], rows.map(line));
}

/** A number, marked if it misses its target. One that was not measured leaves its cell empty. */
function marked(value, digits, target) {
  if (!Number.isFinite(value)) return '';
  const text = value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return isMet({ ...target, value }) ? text : `**${text}, missed**`;
}

const whole = (value) => marked(value, 0);
const megabytes = (bytes) => marked(bytes / 1e6, 1);

/** A figure for the manual, which names a target only where the figure misses it. */
function published({ value, least, most }) {
  if (isMet({ value, least, most })) return value.toFixed(2);
  const bound = value < least ? least : most;
  return `**${value.toFixed(Number(value.toFixed(2)) === bound ? 3 : 2)}, target ${bound}**`;
}

/** A renderer for two sides, whose columns have these headings. */
const webWith = (headings, hasTargets) =>
  function (rows) {
    const line = ({ name, plain, routed, ...ratio }) => [
      name,
      marked(plain, plain < 30 ? 1 : 0),
      marked(routed, plain < 30 ? 1 : 0),
      ...(hasTargets ? [marked(ratio.value, 2, ratio), bounds(ratio)] : [published(ratio)]),
    ];
    return table(['Figure', ...headings, 'Ratio', ...(hasTargets ? ['Target'] : [])], rows.map(line));
  };

const WEB = ['Plain keys', 'Routed and packed'];
const WEB_HASHES = ['Hashes ordinary', 'Hashes packed'];

function instructions(rows) {
  const line = ({ name, unit, plain, released, own, most, mostShare }) => {
    const figure = (value, target) => marked(value, unit === 'times' ? 2 : value < 200 ? 1 : 0, target);
    return [
      name,
      figure(plain),
      figure(released),
      figure(own, { most }),
      marked(released ? own / released : NaN, 3, { most: mostShare }),
      most ? `≤ ${figure(most)} ${unit}` : bounds({ most: mostShare }),
    ];
  };
  const head = [
    'Thousands of instructions per call',
    'Plain keys',
    `Routed, \`${RELEASED}\``,
    'Routed',
    'Share',
    'Target',
  ];
  return table(head, rows.map(line));
}

const shownInstructions = (rows) =>
  table(
    ['Thousands of instructions per call', 'Plain keys', 'Routed'],
    rows.filter(({ unit }) => !unit).map(({ name, plain, own }) => [name, marked(plain, 1), marked(own, 1)]),
  );

/** Why `analyze` leaves a group of keys as it is. Another reason is shown by its name. */
const OBSTACLES = {
  type: 'Only strings and hashes can be packed',
  scripts: "The library's Lua needs ordinary keys",
  queue: "The queue's Lua needs ordinary keys",
  few: 'Too few keys to matter',
  large: 'They would be about as large packed',
};

/** The groups that `analyze` found. Those under a hundredth of the memory share a line. */
function keyGroups(groups) {
  const total = (some, figure) => some.reduce((sum, group) => sum + group[figure], 0);
  const isSmall = ({ route, bytes }) => !route && bytes < total(groups, 'bytes') / 100;
  const line = (name, type, some, outcome) => [
    name,
    type,
    whole(total(some, 'count')),
    megabytes(total(some, 'bytes')),
    outcome,
  ];
  const outcome = ({ route, obstacle }) => (route ? 'Yes' : `No. ${OBSTACLES[obstacle] ?? obstacle}`);
  const lines = groups
    .filter((group) => !isSmall(group))
    .map((group) => line(`\`${group.shape}\``, group.type, [group], outcome(group)));
  const small = groups.filter(isSmall);
  if (small.length > 0) lines.push(line('Smaller groups', '', small, 'No'));
  return table(['Keys', 'Type', 'Count', 'Plain, MB', 'Packed?'], lines);
}

function database({ keys, server, groups, ways }) {
  const line = ({ name, running, restarted }) => [
    name,
    ...[running.used, running.rss, restarted.used, restarted.rss].map(megabytes),
  ];
  const head = [`${whole(keys)} keys on ${title(server)}, MB`, '`used_memory`', 'Resident'];
  const sizes = table([...head, '`used_memory` after a restart', 'Resident after a restart'], ways.map(line));
  return `${sizes}\n\n${keyGroups(groups)}`;
}

function databaseHeadline({ keys, ways }) {
  const [plain, packed] = [ways[0], ways.at(-1)];
  const fall = (when, figure) => `from ${megabytes(plain[when][figure])} to ${megabytes(packed[when][figure])} MB`;
  return [
    `With ${whole(keys)} keys, packing takes \`used_memory\` **${fall('running', 'used')}**.`,
    `Resident memory falls ${fall('running', 'rss')}, and to ${megabytes(packed.restarted.rss)} MB after a restart.`,
  ].join('\n');
}

const fleetHeadline = (rows) =>
  table(
    ['Call', ...rows.map(({ name }) => name.split(':')[0])],
    [['Redis CPU, against a plain key', ...rows.map(({ value }) => `${value.toFixed(1)}×`)]],
  );

function speedOverview(rows) {
  const rate = ({ rate, spread }) => `${(rate / 1000).toFixed(0)} ±${(spread * 100).toFixed(0)}%`;
  const latency = ({ p50, p99 }) => `${p50.toFixed(0)} / ${p99.toFixed(0)}`;
  const head = [
    'Data',
    'Call',
    'Stored as',
    '1: rate',
    '1: p50 / p99',
    '64: rate',
    '64: p50 / p99',
    '64: CPU',
    'auto: rate',
    'auto: p50 / p99',
    'auto: CPU',
  ];
  const line = ({ server, dataset, call, subject }) => {
    const [single, ...busy] = ['single', 'concurrent', 'merged'].map((mode) =>
      find(rows, { server, dataset, call, subject, mode }),
    );
    return [
      dataset,
      call,
      subject,
      rate(single),
      latency(single),
      ...busy.flatMap((row) => [rate(row), latency(row), row.cpu.toFixed(1)]),
    ];
  };
  return unique(rows, 'server')
    .map(
      (server) =>
        `### ${title(server)}\n\n${table(head, rows.filter((row) => row.server === server && row.mode === 'single').map(line))}`,
    )
    .join('\n\n');
}

const codecs = (rows) =>
  table(
    ['Codec and data', 'Bytes', 'Stored bytes', 'Encode, µs', 'Decode, µs'],
    rows.map(({ name, ...figures }) => [name, ...Object.values(figures).map((figure) => figure.toFixed(1))]),
  );

function cache(rows) {
  const servers = unique(rows, 'server');
  const percent = ({ hitRate, refused }) => (hitRate * 100).toFixed(1) + (refused ? ` (${refused} OOM)` : '');
  const line = (name) => [name, ...servers.map((server) => sideBySide(rows, { name, server }, percent))];
  return table(['Hit rate, %: plain / packed / compressed', ...servers.map(title)], unique(rows, 'name').map(line));
}

/** One line for each scenario that has a label. Its first comparison has the target, for the rate or the latency. */
function shownSpeed({ ratios, costs }) {
  const line = ({ label, shown }) => {
    const { name, compare } = find(SCENARIOS, { label });
    const ratio = ratios.find((row) => row.name.startsWith(`${name}: `));
    const [, , figure] = compare[0];
    const rate = published(figure === 'rate' ? ratio : { value: shown.rate });
    return [label, figure === 'p50' ? `${rate} (median latency ${published(ratio)})` : rate, shown.cpu.toFixed(1)];
  };
  return table(['Call', 'Rate', 'Redis CPU'], costs.filter(({ shown }) => shown).map(line));
}

const shownFigures = (rows) => byServer(rows, 'Figure', (row) => (row ? published(row) : ''));

/** The rows whose names match, and any other that misses its target. */
const shownMatching = (pattern) => (rows) => shownFigures(rows.filter((row) => pattern.test(row.name) || !isMet(row)));

const RENDERERS = {
  against,
  cache,
  codecs,
  database,
  fleet: webWith(WEB, true),
  instructions,
  memory,
  profile,
  speed,
  'speed-overview': speedOverview,
  web: webWith(WEB, true),
  'web-hashes': webWith(WEB_HASHES, true),
};

const FOR_PAGE = {
  backlog: shownMatching(/one key/),
  cache,
  database,
  fleet: webWith(WEB, false),
  'hot-counter': shownMatching(/^routed .*: rate/),
  instructions: shownInstructions,
  memory,
  speed: shownSpeed,
  stores: shownMatching(/memory of/),
  web: webWith(WEB, false),
};

/** What the README says of a section. */
const HEADLINES = { database: databaseHeadline, fleet: fleetHeadline };

// A section that has no renderer of its own is a list of figures.
const render = (section, results) => (RENDERERS[section] ?? targets)(results);
const forPage = (section, results) => (FOR_PAGE[section] ?? shownFigures)(results);

const format = (markdown) => prettier.format(markdown, { parser: 'markdown' });

module.exports = { HEADLINES, forPage, format, render };
