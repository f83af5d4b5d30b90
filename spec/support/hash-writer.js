// A process that counts in the hashes h:rest0 to h:rest49 and packs them at once, until it is killed.
const { writeSync } = require('node:fs');
const { Cluster, Redis } = require('ioredis');
require('../../dist');
const { sessionOf } = require('../../dist/api/sessions');
const { repackQueueOf } = require('../../dist/namespace/repack-queue');
const { HOST } = require('./servers');

async function main(port, topology, field) {
  const redis = topology === 'cluster' ? new Cluster([{ host: HOST, port }]) : new Redis(port, HOST);
  await redis.packRoute('n', 'h:*', { types: ['string', 'hash'] });
  for (let i = 0; ; i++) {
    await redis.hincrby(`h:rest${i % 50}`, field, 1);
    writeSync(1, '.');
    void repackQueueOf(sessionOf(redis).namespace('n')).packAll();
  }
}

void main(Number(process.argv[2]), ...process.argv.slice(3));
