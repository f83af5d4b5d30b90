// Runs the JavaScript and the packhash commands that the README and docs/ show, and follows their links.
import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { inThisProcess, packhash as inNewProcess } from '../support/cli';
import { range, useDeployment, useShortWaits } from '../support/harness';
import { addressOf, bulk, useProxies } from '../support/raw';
import { ROOT } from '../support/setup';

useShortWaits();

const servers = useDeployment();

const read = (page) => readFileSync(join(ROOT, page), 'utf8');
const pages = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const found = (pattern) =>
  pages.flatMap((page) => [...read(page).matchAll(pattern)].map(([, text], i) => [page, i + 1, text]));

const node = (...args) =>
  promisify(execFile)(process.execPath, args, { cwd: ROOT, env: { REDIS_URL: servers.target.url } });

const CLIENT = `import { Redis } from 'ioredis'; import 'ioredis-packhash'; const redis = new Redis(process.env.REDIS_URL);`;
const QUIT = 'await redis.quit();';

test.each(found(/^```js\n([^]*?)^```/gm))('%s: snippet %i runs', async (_page, _number, code) => {
  // A comment after an await gives its result, as Node prints it without the size.
  const checked = code.replace(
    /^(await .*); \/\/ (.*)$/gm,
    (_, call, result) => `check(${call}, ${JSON.stringify(result)});`,
  );
  const check = `import assert from 'node:assert'; import { inspect } from 'node:util';
    const check = (value, shown) => assert.equal(inspect(value).replace(/\\(\\d+\\)/, ''), shown);`;
  const program = [check, code.includes('new Redis(') ? '' : CLIENT, checked.replace(QUIT, ''), QUIT];
  expect(await node('--input-type=module', '-e', program.join('\n'))).toEqual({ stdout: '', stderr: '' });
});

const commands = found(/^npx ioredis-packhash (?!proxy)(.*?)(?: +#.*)?$/gm);
const folder = mkdtempSync(join(tmpdir(), 'packhash-manual-'));
const planFile = join(folder, 'routes.json');
afterEach(() => rmSync(planFile, { force: true }));
afterAll(() => rmSync(folder, { recursive: true }));

const PLAN = { 'packed:sess': { match: 'sess:*' } };
const wordsOf = (line) =>
  line
    .replaceAll("'", '')
    .split(' ')
    .map((word) => (word === 'routes.json' ? planFile : word));
async function packhash(line) {
  const result = await inThisProcess([...wordsOf(line), '--url', servers.target.url]);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

/** These build on each other, so one test runs them in the order of the pages. */
const isMigrationStep = ([page, , line]) =>
  page !== 'README.md' && /^(?!.*--except)(?:.*(?:sess|--routes)|stats$)/.test(line);

test.each(commands.filter((command) => !isMigrationStep(command)))(
  '%s: command %i runs',
  async (_page, _number, line) => {
    const redis = servers.connect();
    const [command, namespace = '--'] = wordsOf(line);
    await redis.mset('user:17', 'a', 'sess:abc', 'b');
    if (command === 'move') {
      const excepts = line.includes('--except');
      writeFileSync(planFile, JSON.stringify(PLAN));
      await redis.packRoute(namespace.startsWith('--') ? 'packed:sess' : namespace, 'sess:*', {
        start: excepts ? 'packed' : 'plain',
      });
      await redis.set(excepts ? 'sess:abc:lock' : 'sess:abc', 'b');
    } else await redis.packSet(namespace.startsWith('--') ? 'users' : namespace, 18, 'c');
    if (command === 'analyze') await redis.mset(new Map(range(200).map((i) => [`cart:${i}`, i])));
    const { stdout, stderr } = await packhash(line);
    expect(stdout).toMatch(/\b1\b/);
    // A move tells its progress there.
    if (command !== 'move') expect(stderr).toBe('');
  },
);

test('the steps of the manual pack a key, look it up, and bring it back', async () => {
  const application = servers.connect();
  writeFileSync(planFile, JSON.stringify(PLAN));
  await application.packRoute(PLAN);
  await application.set('sess:abc', 'Ada');
  const steps = [];
  for (const [, , line] of commands.filter(isMigrationStep)) {
    if (line.startsWith('del')) await application.set('sess:xyz', 'Bob');
    if (line.startsWith('drop')) servers.disconnect();
    else expect(await application.get('sess:abc')).toBe('Ada');
    steps.push([
      (await packhash(line.replace(/^drop .*/, '$& --yes'))).stdout,
      await servers.connect().get('sess:abc'),
    ]);
  }
  expect(steps).toEqual([
    [expect.stringMatching(/to move.* 1\n/), 'Ada'],
    [expect.stringMatching(/keys moved +1\n/), null],
    [expect.stringMatching(/route sess:\* \(packed\)\ntotal +1 /), null],
    [expect.stringMatching(/to move.* 0\n/), null],
    ['Ada\n', null],
    ['-1\n', null],
    ['abc\t-1\tAda\n', null],
    ['1 deleted\n', null],
    [expect.stringMatching(/route state +plain/), 'Ada'],
    [expect.stringMatching(/^Deleted 0 entries/), 'Ada'],
  ]);
  expect(await servers.connect().keys('*')).toEqual(['sess:abc']);
});

const { rawClient } = useProxies();

test.each(found(/^npx ioredis-packhash (proxy .*?)(?: +#.*)?$/gm))(
  '%s: proxy %i runs',
  async (_page, _number, line) => {
    writeFileSync(planFile, JSON.stringify(PLAN));
    const proxy = inNewProcess(wordsOf(line.replace(':6380', ':0')), { REDIS_URL: servers.target.url });
    const replies = await rawClient(await addressOf(proxy.child)).inTurn('set sess:abc Ada', 'get sess:abc');
    proxy.child.kill();
    expect([replies, await proxy]).toMatchObject([['+OK\r\n', bulk('Ada')], { code: 0, stderr: '' }]);
  },
);

const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link leads to a file and a heading', () => {
  const links = [...pages, 'CHANGELOG.md'].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)].map(([, file, anchor]) => ({
      page,
      target: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  const resolves = ({ target, anchor }) =>
    existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
  expect(links).not.toEqual([]);
  expect(links.filter((link) => !resolves(link))).toEqual([]);
});
