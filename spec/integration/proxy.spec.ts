// What a connection through the proxy can do, beyond commands on keys. Most tests compare it with a direct one.
import { range, sleep, until, useDeployment, useShortWaits } from '../support/harness';
import { bulk, frame, PACKED_PLAN, useProxies } from '../support/raw';

useShortWaits();
const [servers, oracle] = [useDeployment(), useDeployment()];
const { rawClient, startProxy } = useProxies();

const OK = '+OK\r\n';

/** Plays the same part with clients of a plain server and of a proxy, expects the same result, and gives it. */
async function compare(play) {
  const proxy = await startProxy(servers.target);
  const theirs = await play(() => rawClient(oracle.target.port), oracle.target.admin);
  expect(await play(proxy.connect, servers.target.admin)).toEqual(theirs);
  return theirs;
}

/** All that comes back for these bytes, up to the reply to a last ECHO or the end of the connection. */
async function transcript(client, text) {
  client.write(text + frame('echo the-end'));
  await until(() => client.isClosed || client.text.endsWith(bulk('the-end')));
  return client.text.replace(/id\r\n:\d+/g, 'id');
}

const script = (lines) => lines.split(/; |\n/).map(frame).join('');

describe.each([2, 3])('RESP%i', (protocol) => {
  test.each(
    Object.entries({
      'errors in a transaction': `multi; set k:a 1; nonsense a b; exec; multi; set k:a; exec; get k:a
multi; set k:a x; incr k:a; lpop none 2; blpop none 0; get k:a; exec; multi; exec; multi; multi; watch a; set k:a 2; exec`,
      'arguments where there are none':
        'multi now; reset now; multi; set k:a 1; exec now; multi; set k:a 1; reset now; exec; watch a; set a 1; unwatch a; multi; set k:a 1; exec',
      'ends without a beginning': 'watch a; exec; discard; set a 1; multi; set k:a 1; exec; get k:a',
      DISCARD:
        'watch a; set a 1; multi; set k:a 1; discard; multi; set k:b 1; exec; multi; discard now; exec; mget k:a k:b',
      SELECT: `set k:a 0; select 3; get k:a; set k:a 3; select 99; get k:a; select x; select 0; get k:a
multi; select 3; incr k:a; exec; get k:a; multi; select 0; discard; get k:a; multi; select 0; nonsense; exec; get k:a
multi; select 0; select 99; exec; get k:a; move k:a 4; select 4; keys *`,
      HELLO: 'hset k:h f 1; hello 3; hgetall k:h; get k:none; hello 4; hgetall k:h; hello 2; hgetall k:h; get k:none',
      RESET: 'select 2; set k:a 2; watch a; set a 1; multi; set k:a 3; reset; get k:a; multi; set k:a 0; exec',
      'CLIENT REPLY': `client reply off; set k:a 1; client reply skip; incr k:a; nonsense; client reply on; get k:a
client reply skip; incr k:a; incr k:a; client reply skip; client reply on; client reply maybe; client reply off; reset; get k:a
client reply skip; reset; get k:a`,
      subscriptions: `set k:a 1; subscribe k:news b; psubscribe p*; get k:a; ping; multi; discard; subscribe; unsubscribe b; unsubscribe; get k:a
unsubscribe none; punsubscribe; punsubscribe; get k:a; subscribe a; reset; get k:a`,
      scripts: 'set k:a 1; eval return{KEYS[1],false,1.5} 1 other; evalsha ffff 0; get k:a',
      QUIT: 'set k:a 1; multi; incr k:a; quit; incr k:a',
    }),
  )('%s', async (_name, lines) => {
    const commands = [`hello ${protocol}`, ...lines.split(/; |\n/)];
    await compare((connect) => transcript(connect(), script(commands.join('\n'))));
    if (/reply|subscribe|quit/.test(lines)) return;
    await Promise.all([servers, oracle].map((one) => one.onAll('flushall')));
    await compare(async (connect) => (await connect().inTurn(...commands)).join('').replace(/id\r\n:\d+/g, 'id'));
  });

  test('WATCH sees another client, whether or not the commands wait for QUEUED', async () => {
    const replies = await compare(async (connect) => {
      const [client, other] = [connect(), connect()];
      await client.call(`hello ${protocol}`);
      const all = [];
      for (const way of ['pipeline', 'inTurn']) {
        for (const change of ['set a 1', 'ping']) {
          await client.inTurn('watch a', 'get k:a', 'get k:a');
          await other.call(change);
          all.push(await client[way]('multi', 'incr k:a', 'exec'));
        }
        all.push(await client[way]('watch a', 'multi', 'incr k:a', 'nonsense', 'get', 'exec'));
      }
      return all;
    });
    expect(replies[0][2]).toBe(protocol === 2 ? '*-1\r\n' : '_\r\n');
  });

  test('messages come in order, and a blocking command holds up only its own client', async () => {
    await compare(async (connect, admin) => {
      const [listener, waiter, writer] = [connect(), connect(), connect()];
      for (const client of [listener, waiter]) await client.call(`hello ${protocol}`);
      await listener.pipeline('subscribe k:news', 'psubscribe k:*');
      waiter.send('set k:a 1', 'blpop k:list 0', 'get k:a');
      await until(async () => /blocked_clients:1/.test(await admin.info('clients')));
      await writer.pipeline('set k:a 2', ...range(50).map((i) => `publish k:news ${i}`), 'rpush k:list x');
      return [await listener.read(100), await waiter.read(3), await waiter.call('blmove k:none k:list left left 0.01')];
    });
  });
});

test('a client that tracks other keys is told of their changes, after the replies that came first', async () => {
  const frames = await compare(async (connect) => {
    const [client, other] = [connect(), connect()];
    await client.inTurn('hello 3', 'set k:a 1', 'client tracking on bcast prefix cache:');
    await other.call('set cache:a 1');
    const first = await client.read();
    client.send('multi', 'get k:a', 'get cache:a', 'set cache:a 2', 'exec');
    return [...first, ...(await client.read(6))];
  });
  expect(frames.filter((one) => one.includes('invalidate'))).toHaveLength(2);
});

const invalidation = (key) => `>2\r\n${bulk('invalidate')}*1\r\n${bulk(key)}`;

test('a client that tracks its reads may keep other keys, and is told at once to drop routed ones', async () => {
  const proxy = await startProxy(servers.target);
  const [client, other] = [proxy.connect(), proxy.connect()];
  await client.inTurn('hello 3', 'set k:a 1', 'client tracking on', 'get other');
  await other.call('set other 1');
  expect(await client.read()).toEqual([invalidation('other')]);
  client.send('get k:a', 'multi', 'get k:a', 'exec');
  const [value, dropped] = [bulk('1'), invalidation('k:a')];
  expect(await client.read(6)).toEqual([value, dropped, OK, '+QUEUED\r\n', `*1\r\n${value}`, dropped]);
  client.send('exists other k:a');
  expect(await client.read(3)).toEqual([':2\r\n', invalidation('other'), dropped]);
});

test.each(['pipeline', 'inTurn'])('CLIENT CACHING holds for the next command or transaction, by %s', async (way) => {
  const frames = await compare(async (connect, admin) => {
    const client = connect();
    await client.inTurn('hello 3', 'client tracking on optin');
    await client[way]('client caching yes', 'multi', 'get a', 'exec');
    await client[way]('get b', 'client caching yes', 'get c', 'get d');
    for (const key of ['b', 'd', 'a', 'c']) await admin.set(key, 1);
    return client.read(2);
  });
  expect(frames).toEqual(['a', 'c'].map(invalidation));
});

test('messages keep their order among the replies of routed commands', async () => {
  const client = (await startProxy(servers.target)).connect();
  await client.inTurn('hello 3', 'set k:a 1', 'subscribe news');
  client.send(...range(300).flatMap(() => ['get k:a', 'dbsize']));
  for (const i of range(300)) await servers.target.admin.publish('news', i);
  const messages = (await client.read(900)).filter((one) => one[0] === '>');
  expect(messages.map((one) => Number(one.split('\r\n').at(-2)))).toEqual(range(300));
});

test('a transaction is answered as far as it has come, even if its next request is unfinished', async () => {
  const client = (await startProxy(servers.target)).connect();
  client.write('multi\r\nincr k:a\r\nEX');
  expect(await client.read(2)).toEqual([OK, '+QUEUED\r\n']);
  client.write('EC\r\n');
  expect(await client.read()).toEqual(['*1\r\n:1\r\n']);
});

test('a reply that is too deep to decode ends only its connection, and a long HRANDFIELD is left to the server', async () => {
  const proxy = await startProxy(servers.target);
  const [deep, other] = [proxy.connect(), proxy.connect()];
  deep.send('multi', 'select 1', ['eval', 'local a = {} a[1] = a return a', 0], 'exec', 'quit');
  await deep.closed;
  await other.inTurn('hset k:h f 1', 'quit');
  expect(await proxy.connect().call('hrandfield k:h -5000')).toBe(`*5000\r\n${bulk('f').repeat(5000)}`);
});

test('MONITOR shows the traffic', async () => {
  const proxy = await startProxy(servers.target);
  const client = proxy.connect();
  expect(await client.inTurn('set k:a 1', 'monitor')).toEqual([OK, OK]);
  await servers.target.admin.set('seen', 1);
  await until(() => client.text.includes('"set" "seen" "1"'));
  client.send('monitor', 'client reply skip', 'ping', 'reset', 'get k:a');
  await until(() => client.text.endsWith(`+RESET\r\n${bulk('1')}`));
});

test.each([
  'set k:a 1\r\n\r\n  GET   k:a \nset "k:b c" "\\x41\\n\\"" \r\nmget \'k:b c\' k:"a"\r\n*0\r\n*-1\r\n',
  'ping\r\nget "k:a\r\n',
  '*1\r\n$4\r\nping\r\n*x\r\n',
  '*01\r\n$4\r\nping\r\n',
  '*99999999999\r\n',
  '*2\r\n$3\r\nget\r\n:1\r\n',
  '*2\r\n$3\r\nget\r\n$-1\r\n',
  '*3\r\n$3\r\nset\r\n$3\r\nk:a\r\n$536870913\r\n',
  `${script('multi; set k:a 1')}*1\r\n$x\r\n`,
  '*2\r\n$3\r\n\xff\xfe\xfd\r\n$3\r\nk:\xff\r\n',
  'POST / HTTP/1.1\r\nHost: localhost\r\n',
])('the bytes %j get what the server answers', async (text) => {
  await compare((connect) => transcript(connect(), text));
});

test.each(['x', '*'])('a line that starts with %j and never ends is refused', async (start) => {
  const reply = await compare((connect) => {
    const client = connect();
    client.write(start.padEnd(66_000, '1'));
    return client.rest();
  });
  expect(reply).toMatch(/^-ERR Protocol error: too big/);
});

test('what a route refuses starts with its code, and discards a transaction', async () => {
  const client = (await startProxy(servers.target)).connect();
  const refusal = expect.stringMatching(/^-ROUTED_KEY \w+ [^\r\n]+\r\n$/);
  expect(await client.pipeline('eval return 1 k:a', 'watch k:a', 'client tracking on bcast')).toEqual(
    Array(3).fill(refusal),
  );
  for (const way of ['pipeline', 'inTurn']) {
    for (const first of ['ping', 'watch a']) {
      const replies = await client[way](first, 'multi', 'set k:a 1', 'eval return 1 k:a', 'exec', 'exists k:a');
      expect(replies.slice(1)).toEqual([OK, '+QUEUED\r\n', refusal, expect.stringMatching(/^-EXECABORT/), ':0\r\n']);
    }
  }
});

test('what the proxy cannot carry is refused, and the connection goes on', async () => {
  const client = (await startProxy(servers.target)).connect();
  const refusal = expect.stringMatching(/^-UNSUPPORTED_CALL /);
  const lone = ['sync', 'PSYNC ? -1', 'replconf ack 1', 'script DEBUG yes'];
  expect(await client.pipeline(...lone)).toEqual(lone.map(() => refusal));
  for (const way of ['pipeline', 'inTurn']) {
    for (const command of ['subscribe a', 'hello 3', 'client reply off', 'sync']) {
      const replies = await client[way]('multi', command, 'set k:a 1', 'exec', 'get k:a');
      expect(replies).toEqual([OK, refusal, '+QUEUED\r\n', expect.stringMatching(/^-EXECABORT/), '$-1\r\n']);
    }
  }
});

test('keys are packed in each database, and a routed ioredis client shares them under its keyPrefix', async () => {
  const client = (await startProxy(servers.target, { keyPrefix: 'app:' })).connect();
  await client.pipeline('set app:k:a 0', 'select 5', 'set app:k:a 5', 'set k:a plain');
  for (const db of [0, 5]) {
    const routed = servers.connect({ db, keyPrefix: 'app:' });
    await routed.packRoute(PACKED_PLAN);
    expect([await routed.get('k:a'), await servers.connect({ db }).exists('app:k:a')]).toEqual([String(db), 0]);
  }
  expect(await servers.connect({ db: 5 }).get('k:a')).toBe('plain');
});

test('a read of another type writes nothing, so it works on a replica', async () => {
  const client = (await startProxy(servers.target)).connect();
  await client.pipeline('set k:text 1', 'zadd k:z 1 a');
  await servers.onAll('replicaof', '127.0.0.1', servers.target.port);
  try {
    const replies = await client.pipeline('get k:text', 'zscore k:z a', 'zscore k:none a', 'sinter k:none k:nor');
    expect(replies).toEqual([bulk('1'), bulk('1'), '$-1\r\n', '*0\r\n']);
  } finally {
    await servers.onAll('replicaof', 'no', 'one');
  }
});

test('move takes clients of the proxy for routed ones, however seldom they call', async () => {
  const routes = { n: { match: 'k:*', types: ['string', 'hash'] } };
  const proxy = await startProxy(servers.target, { routes });
  const [clients, tracker] = [range(3).map(proxy.connect), proxy.connect()];
  await tracker.inTurn('hello 3', 'client tracking on bcast prefix cache:');
  await clients[0].inTurn('set k:a 1', 'hset k:h f 1');
  for (const client of clients) await client.call('hgetall k:h');

  const move = servers.connect().packMove('n');
  await until(async () => / flags=O/.test(await servers.target.admin.client('list')));
  for (const client of clients) await client.call('hgetall k:h');
  expect(await move).toMatchObject({ state: 'packed', moved: 2 });
  expect([await servers.keys('k:*'), await clients[1].call('hget k:h f')]).toEqual([[], bulk('1')]);
});

test('a client that leaves has its writes applied, and its BLPOP takes nothing', async () => {
  const [proxy, { admin }] = [await startProxy(servers.target), servers.target];
  const writer = proxy.connect();
  writer.socket.end(
    script(
      range(2000)
        .map(() => 'incr k:a')
        .join('\n'),
    ),
  );
  expect(await writer.rest()).toBe(
    range(2000, 1)
      .map((i) => `:${i}\r\n`)
      .join(''),
  );

  for (const lines of [
    'blpop list 0',
    'blpop k:list 0; get k:a',
    `blpop list 0${`; set a ${'x'.repeat(1000)}`.repeat(3000)}`,
  ]) {
    const waiter = proxy.connect();
    waiter.write(script(lines));
    await until(async () => /blocked_clients:1/.test(await admin.info('clients')));
    waiter.socket.destroy();
    await until(async () => /blocked_clients:0/.test(await admin.info('clients')));
  }
});

test.each([
  ['', 1],
  ['; quit', 1],
  ['; get k:a', 10],
])('a client that has left with many BLPOPs%s does not go on taking jobs', async (more, mostLost) => {
  const [proxy, { admin }] = [await startProxy(servers.target), servers.target];
  const waiter = proxy.connect();
  waiter.write(script(`blpop jobs 0${'; blpop jobs 0'.repeat(29)}${more}`));
  await until(async () => /blocked_clients:1/.test(await admin.info('clients')));
  waiter.socket.destroy();
  for (const job of range(30)) await sleep(30).then(() => admin.rpush('jobs', job));
  expect(await admin.llen('jobs')).toBeGreaterThanOrEqual(30 - mostLost);
});
