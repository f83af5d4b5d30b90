import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { useDeployment } from '../support/harness';
import { ROOT } from '../support/setup';

jest.setTimeout(600_000);

const servers = useDeployment();
const folder = mkdtempSync(join(tmpdir(), 'packhash-package-'));
const clone = join(folder, 'clone');
afterAll(() => rmSync(folder, { recursive: true }));

async function run(cwd, program, ...args) {
  const env = { ...process.env, REDIS_URL: servers.target.url, npm_config_prefer_offline: 'true' };
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

beforeAll(async () => {
  const files = await run(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\n')) cpSync(join(ROOT, file), join(clone, file));
  await run(clone, 'git', 'init');
  await run(clone, 'git', 'add', '.');
  await run(clone, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Snapshot');
});

const USE = `const redis = new Redis(process.env.REDIS_URL);
redis.packSet('n', 'a', fnv1a('a')).then(() => redis.packGet('n', 'a')).then(console.log).then(() => redis.quit());`;

const PROGRAMS = {
  'common.cjs': `const Redis = require('ioredis'); const { fnv1a } = require('ioredis-packhash');
${USE}
if (Object.keys(require.cache).some((file) => /commander|cli-progress|keyv/.test(file.split('node_modules/')[1]?.split('/')[0]))) throw new Error('loaded');`,
  'module.mjs': `import Redis from 'ioredis'; import { fnv1a } from 'ioredis-packhash'; import { KeyvPackhash } from 'ioredis-packhash/keyv';
${USE}`,
};

test.each([
  ['a tarball', 5],
  ['a git URL', 6],
])('installed from %s beside ioredis %i, it works from CommonJS, ESM and TypeScript', async (source, major) => {
  const app = join(folder, `app${major}`);
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{}');
  let location = `git+file://${clone}`;
  if (source === 'a tarball') {
    await run(clone, 'npm', 'run', 'setup');
    location = join(folder, (await run(clone, 'npm', 'pack', '--pack-destination', folder)).split('\n').at(-1));
  }
  await run(app, 'npm', 'install', location, `ioredis@${major}`, 'keyv@5', '@types/node@20');

  for (const [name, program] of Object.entries(PROGRAMS)) {
    writeFileSync(join(app, name), program);
    expect(await run(app, process.execPath, name)).toBe('3826002220');
  }
  expect(await run(app, 'npx', '--no-install', 'packhash', 'get', 'n', 'a')).toBe('3826002220');

  for (const name of ['typed.cts', 'typed.mts'])
    writeFileSync(join(app, name), readFileSync(join(__dirname, 'typed.ts')));
  const tsc = [require.resolve('typescript/bin/tsc'), '--strict', '--noEmit', '--types', 'node', '--target', 'es2022'];
  expect(await run(app, process.execPath, ...tsc, '--module', 'nodenext', 'typed.cts', 'typed.mts')).toBe('');
  expect(await run(app, process.execPath, ...tsc, '--module', 'preserve', 'typed.mts')).toBe('');
});
