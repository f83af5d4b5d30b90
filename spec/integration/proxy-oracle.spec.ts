// The bytes that a client gets through the proxy, against those that the server gives for plain keys.
import fc from 'fast-check';
import { commands } from '../support/commands';
import { range, seeded, sleep, useDeployment, useShortWaits } from '../support/harness';
import { packNow } from '../support/hashes';
import { frame, PACKED_PLAN, useProxies } from '../support/raw';
import { VOLATILE } from '../support/samples';
import { COMPRESSIBLE, PLAIN, ROUTED, samplesFor, trialsOf } from '../support/trials';

useShortWaits();
// A blocked command times out at the server's next tick.
const [servers, oracle] = [useDeployment('standalone', { hz: 500 }), useDeployment()];
const { rawClient, startProxy } = useProxies();

const around = (command, spare) => [['set', spare, 1], command, ['del', spare]];

/** Each takes a client, a command, and the name of a spare key. */
const WAYS = {
  alone: (client, command) => client.pipeline(command),
  pipeline: (client, ...parts) => client.pipeline(...around(...parts)),
  transaction: (client, ...parts) => client.pipeline('multi', ...around(...parts), 'exec'),
  typed: (client, ...parts) => client.inTurn('multi', ...around(...parts), 'exec'),
  watched: (client, ...parts) => client.inTurn('watch other', 'multi', ...around(...parts), 'exec'),
};

/** Servers word this error differently, and a route follows Redis 7. */
const inOneWording = (replies) => replies.join('').replace(/(invalid expire time in )'?(\w+)(?:' command)?/g, '$1$2');

/** Gives each key one name for both prefixes, and hides the digits that depend on the clock or on the memory. */
function comparable(command, replies) {
  let text = inOneWording(replies).replaceAll(`${ROUTED}{`, `${PLAIN}{`);
  if (VOLATILE.test(command)) text = text.replace(/^:\d+/gm, ':n');
  if (/^p?(?:ttl|expiretime) /.test(command)) text = text.replace(/^:(\d+)/gm, (_, n) => Number(n).toPrecision(2));
  // Valkey 9.1 stores a number as text if a script sets it.
  return command.startsWith('object encoding') ? text.replace('$3\r\nint', '$6\r\nembstr') : text;
}

test.each([[2, 'packed'], [3, 'packed'], ...(process.env.SUITE ? [[2, 'plain']] : [])])(
  'RESP%i, in the state %s: every command that takes a key',
  async (protocol, start) => {
    const { samples, fillers } = await samplesFor(oracle.target);
    const routes = { n: { ...PACKED_PLAN.n, start } };
    const proxy = await startProxy(servers.target, { routes });
    const [plain, routed] = [servers.connect(), servers.connect()];
    await routed.packRoute(routes);
    const sides = [
      { prefix: PLAIN, redis: plain, client: rawClient(servers.target.port) },
      { prefix: ROUTED, redis: routed, client: proxy.connect() },
    ];
    for (const { client } of sides) await client.call(['hello', protocol]);

    const [counter, differences] = [{ id: protocol }, []];
    for (const sample of samples) {
      const trials = trialsOf(sample, counter, Object.keys(WAYS));
      await Promise.all(
        trials.flatMap((trial) => sides.flatMap(({ prefix, redis }) => trial.create(prefix, plain, redis))),
      );
      await packNow(routed);
      for (const trial of trials) {
        const [theirs, ours] = await Promise.all(
          sides.map(async ({ prefix, redis, client }) => {
            const replies = await WAYS[trial.way](
              client,
              trial.command(prefix, fillers),
              `${trial.keys(prefix)[0]}.spare`,
            );
            return JSON.stringify([comparable(sample, replies), await trial.contents(prefix, redis)]);
          }),
        );
        const difference = `${trial.way}: ${sample}, key ${trial.position} ${trial.form}: ${ours} for ${theirs}`;
        if (ours !== theirs) differences.push(difference.replaceAll(COMPRESSIBLE, '…').slice(0, 500));
      }
    }
    expect(differences).toEqual([]);
  },
);

test.each([2, 3])('RESP%i: random pipelines, cut anywhere, while the keys move in and out', async (protocol) => {
  const random = seeded(protocol);
  const routes = { n: { match: 'k:*' } };
  const proxies = [await startProxy(servers.target, { routes }), await startProxy(servers.target, { routes })];
  const [theirs, ...ours] = [rawClient(oracle.target.port), ...proxies.map((proxy) => proxy.connect())];
  for (const client of [theirs, ...ours]) await client.call(['hello', protocol]);
  // The errors of these depend on the server's version, and their replies on the clock.
  const isSteady = (step) => step.length > 1 && !/ttl/.test(step[0]);
  const pool = fc.sample(commands(await oracle.target.admin.info()).filter(isSteady), { seed: 32, numRuns: 2000 });
  const place = (key) =>
    Buffer.concat([Buffer.from(random(4) ? 'k:' : 'other:'), Buffer.from(Buffer.isBuffer(key) ? key : String(key))]);
  const isKey = (name, i) => (name === 'mset' ? i % 2 === 0 : /^(?:del|exists|mget)/.test(name) || i === 0);

  async function burst() {
    const steps = range(1 + random(12))
      .map(() => pool[random(pool.length)])
      .map(([name, ...args]) => [
        name.replace('Buffer', ''),
        ...args.map((arg, i) => (isKey(name, i) ? place(arg) : arg)),
      ]);
    const all = random(3) ? steps : ['multi', ...steps, 'exec'];
    const [text, client] = [all.map(frame).join(''), ours[random(ours.length)]];
    const cut = random(text.length);
    client.write(text.slice(0, cut));
    await sleep(0);
    client.write(text.slice(cut));
    const [expected, found] = await Promise.all([theirs.pipeline(...all), client.read(all.length)]);
    expect([text, inOneWording(found)]).toEqual([text, inOneWording(expected)]);
  }

  const mover = servers.connect();
  for (const [options, state] of [
    [{}, 'packed'],
    [{ back: true }, 'plain'],
  ]) {
    for (let i = 0; i < 100; i++) await burst();
    let isMoving = true;
    const move = mover.packMove('n', options).finally(() => (isMoving = false));
    move.catch(() => {});
    while (isMoving) await burst();
    expect(await move).toMatchObject({ state });
  }
  expect(await servers.keys('[ko]*')).toEqual(await oracle.keys());
});
