// Keys, names and files as people give them to the command line.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { trainDictionary } from '../../lib';
import { flagsFor, inThisProcess } from '../support/cli';
import { range, seeded, TOPOLOGIES, useDeployment } from '../support/harness';

const folder = mkdtempSync(join(tmpdir(), 'packhash-input-'));
afterAll(() => rmSync(folder, { recursive: true }));

const refused = (message) => ({ code: 2, stdout: '', stderr: expect.stringMatching(message) });

function commandLine(servers) {
  const run = (line) => inThisProcess([...flagsFor(servers), ...(Array.isArray(line) ? line : line.split(' '))]);
  const json = async (line) => JSON.parse((await run(`--json ${line}`)).stdout);
  return { run, json, connect: () => servers.connect({ keyPrefix: 'app:', enableAutoPipelining: true }) };
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const { run, json, connect } = commandLine(useDeployment(topology));

  test.each(['plain', 'packed'])('in the state %s, a routed key goes by any of its names', async (start) => {
    const redis = connect();
    await redis.packRoute('n', 'sess:*', { start });
    for (const key of ['a', 'sess:a', 'app:sess:a']) {
      await run(`set n ${key} ${key} EX 9000`);
      expect([await redis.get('sess:a'), await json(`get n ${key}`)]).toEqual([key, { value: key }]);
      expect((await json(`ttl n ${key}`)).ttl).toBeCloseTo(9000, -3);
      expect(await run(`del n ${key}`)).toEqual({ code: 0, stdout: '1 deleted\n', stderr: '' });
      expect(await redis.exists('sess:a')).toBe(0);
    }
  });

  test('scan prints TTLs and values', async () => {
    const redis = connect();
    await redis.packRoute('n', 'sess:*', { start: 'packed' });
    await redis.set('sess:a1', '{"user":"Zoë"}', 'EX', 9000);
    await redis.set('sess:b', 'two\nlines\t');
    await redis.set('sess:c', Buffer.of(0xff));
    expect((await run('scan n --values')).stdout.split('\n').sort()).toEqual([
      '',
      expect.stringMatching(/^a1\t(?:9000|8[6-9]\d\d)\t\{"user":"Zoë"\}$/),
      'b\t-1\t"two\\nlines\\t"',
      'c\t-1\t{"base64":"/w=="}',
    ]);
    expect(await json('scan n --values --match sess:b')).toEqual([{ key: 'b', ttl: -1, value: 'two\nlines\t' }]);
    for (const pattern of ['a*', 'sess:a*', 'app:sess:a?'])
      expect(await json(`scan n --match ${pattern}`)).toEqual(['a1']);
    expect(await json('scan n --values --match s*')).toEqual([]);
  });
});

describe('on one server', () => {
  const servers = useDeployment();
  const { run, json, connect } = commandLine(servers);

  test('a key that has the prefix twice is found, and is never mixed up with another', async () => {
    const redis = connect();
    await redis.packRoute('n', 's:*', { start: 'packed' });
    await redis.set('s:s:a', 'twice');
    expect(await json('get n s:a')).toEqual({ value: 'twice' });
    await redis.set('s:a', 'once');
    expect(await run('del n s:a')).toEqual(refused(/Type "a" for the first, or "s:s:a"/));
    expect([await json('get n a'), await json('get n s:s:a')]).toEqual([{ value: 'once' }, { value: 'twice' }]);
  });

  test('del names the keys that it did not find, and scan says that it leaves out ordinary keys', async () => {
    await connect().packSet('n', 'a', 1);
    expect(await run('del n a b c')).toEqual({
      code: 0,
      stdout: '1 deleted\n',
      stderr: 'packhash: "n" has no key "b", "c". npx ioredis-packhash scan lists its keys\n',
    });
    await connect().packRoute('routed', 's:*');
    expect((await run('scan routed --values')).stderr).toContain('not packed are not listed');
  });

  test('move and scan say which keys they cover', async () => {
    const redis = connect();
    await redis.packRoute('both', 'u:*', { types: ['string', 'hash'], start: 'packed' });
    await redis.sadd('u:1', 'a');
    expect((await run('move both --dry-run --watch 1')).stdout).toMatch(/^A move packs the string and hash keys /);
    expect((await run('scan both --match u:1')).stderr).toBe('packhash: No packed key matches "u:1"\n');
  });

  test('an argument that starts with - works after --, and the error says so', async () => {
    for (const key of ['-Xy_z', '--Xyz', '-hXy']) {
      for (const line of [
        `get n ${key}`,
        `ttl n ${key}`,
        `del n a ${key}`,
        `set n ${key} 1`,
        `set n a ${key}`,
        `stats ${key}`,
      ]) {
        expect([line, await run(line)]).toEqual([line, refused(/flags first and then --/)]);
      }
      await run(`set -- n ${key} ${key} EX 100`);
      expect([await json(`get -- n ${key}`), await json(`del n -- ${key}`)]).toEqual([{ value: key }, { deleted: 1 }]);
    }
  });

  test('a carriage return or an invisible character is named, and nothing is stored', async () => {
    for (const line of [
      ...['define users', 'set n k v', 'set n k v EX 60', 'del n a b', 'copy n m', 'list', 'drop n --yes'],
      ...['import n --prefix u:', 'scan n --match a*', 'list --key-prefix a:', `train --out ${join(folder, 'out')}`],
    ]) {
      expect([line, await run(`${line}\r`)]).toEqual([line, refused(/carriage return \(\\r\)/)]);
    }
    for (const [name, code] of Object.entries({
      '\uFEFFa': 'FEFF',
      'a\u00A0b': '00A0',
      'a\n': '000A',
      'a ': '0020',
      'a\u200B': '200B',
    })) {
      for (const args of [
        ['define', name],
        ['set', name, 'k', 'v'],
        ['copy', 'n', name],
      ]) {
        expect(await run(args)).toEqual(refused(`U\\+${code}`));
      }
    }
    expect(await servers.keys()).toEqual([]);
    expect(await run(['define', 'Zoë und ich', '--expected-keys', '1k\r'])).toMatchObject({ code: 0 });
  });

  test('a namespace that has such a character is reached after --', async () => {
    await connect().packSet('users\r', 'a', 1);
    expect(await json('copy -- users\r users')).toMatchObject({ written: 1 });
    expect(await json('drop --yes -- users\r')).toEqual({ deleted: 1 });
    expect(await json('list')).toMatchObject([{ namespace: 'users', entries: 1 }]);
  });

  test('a wrong dictionary file is named, with the cause', async () => {
    for (const [name, bytes] of Object.entries({ empty: 0, large: 32_769, largest: 32_768 })) {
      writeFileSync(join(folder, name), Buffer.alloc(bytes, 'a'));
    }
    const define = (...names) => run(['define', 'n', ...names.flatMap((name) => ['--dictionary', join(folder, name)])]);
    expect(await define('largest', 'empty')).toEqual(refused(/--dictionary.*empty" is empty/));
    expect(await define('large')).toEqual(refused(/large" has 32,769 bytes, and the limit is 32,768/));
    expect(await define('')).toEqual(refused(`${folder}" is a directory`));
    expect(await define('absent')).toEqual(refused(/absent" cannot be read: no such file/));
    expect(await define(...Array(65).fill('largest'))).toEqual(refused(/at most 64 files/));
    expect(await define('largest')).toMatchObject({ code: 0 });
  });

  test('stats warns of long values only if they do not shrink', async () => {
    const redis = connect();
    const random = seeded(1);
    const noise = (length) => Buffer.from(range(length).map(() => random(256)));
    const page = () =>
      range(200)
        .map(() => `<li class="item"><a href="/${noise(3).toString('hex')}">More</a></li>`)
        .join('');
    const dictionaries = [trainDictionary(range(20).map(page))];
    const warnings = async (name, options, value) => {
      await redis.packDefine(name, { buckets: 2000, ...options });
      await Promise.all(range(20).map((i) => redis.packSet(name, i, value())));
      return (await json(`stats ${name}`)).warnings.map(({ code }) => code);
    };
    expect(await warnings('compressed', { compress: true }, page)).toEqual([]);
    expect(await warnings('dictionary', { dictionaries }, page)).toEqual([]);
    expect(await warnings('raw', { compress: false }, page)).toEqual(['MOSTLY_OVERFLOW', 'SPARSE']);
    expect(await warnings('noise', { compress: true }, () => noise(5000))).toEqual(['MOSTLY_OVERFLOW', 'SPARSE']);
  });
});
