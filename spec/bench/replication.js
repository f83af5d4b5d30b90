// How many bytes a write of a packed hash sends to the replicas, beside a write of a plain one.
const { strictEqual } = require('node:assert');
require('../../dist');
const { HOST, infoNumber, until } = require('../support/servers');
const { users } = require('./datasets');
const { packWrittenHashes } = require('./hashes');
const { drive, withServer } = require('./measure');

const HASHES = 2000;

/** The bytes for each hash of one HINCRBY, and of that and the packing that follows. */
async function bytesPerWrite(server, prefix) {
  const [redis, { entry }] = [server.connect(), users(HASHES)];
  const isRouted = prefix === 'user:';
  const offset = () => infoNumber(server.admin, 'replication', 'master_repl_offset');
  if (isRouted) await redis.packRoute('packed:user', 'user:*', { start: 'packed', types: ['string', 'hash'] });
  await drive(HASHES, 256, (i) => redis.hset(prefix + i, JSON.parse(entry(i)[1])));
  if (isRouted) await packWrittenHashes(redis).then(() => redis.packCompress('packed:user'));

  const before = await offset();
  await drive(HASHES, 1, (i) => redis.hincrby(prefix + i, 'visits', 1));
  const written = await offset();
  if (isRouted) await packWrittenHashes(redis);
  strictEqual((await server.admin.keys(`${prefix}*`)).length, isRouted ? 0 : HASHES);
  return [written, await offset()].map((after) => (after - before) / HASHES);
}

function replication(_plan, serverName, add) {
  return withServer(serverName, (master) =>
    withServer(serverName, async (replica) => {
      await replica.admin.replicaof(HOST, new URL(master.url).port);
      await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'));
      const [[plain], [written, packed]] = [await bytesPerWrite(master, 'mate:'), await bytesPerWrite(master, 'user:')];
      add('`HINCRBY` on a packed hash: replicated bytes, against a plain hash', written / plain);
      add('the same, with the packing that follows', packed / plain);
    }),
  );
}

module.exports = { replication };
