import { HOST } from './servers';

/** Moves one slot by hand, a step at a time. */
export async function openSlot(servers, key) {
  const { masters } = servers.target;
  const slot = await masters[0].admin.cluster('KEYSLOT', key);
  const counts = await Promise.all(masters.map(({ admin }) => admin.cluster('COUNTKEYSINSLOT', slot)));
  const from = masters[counts.findIndex((count) => count > 0)];
  const to = masters[(masters.indexOf(from) + 1) % masters.length];
  await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id);
  await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id);

  // A name may hold any bytes, and latin1 keeps them all.
  const keys = async () =>
    (await from.admin.callBuffer('cluster', 'GETKEYSINSLOT', slot, 100_000)).map((name) => name.toString('latin1'));
  const move = async (names) => {
    for (const name of names) await from.admin.migrate(HOST, to.port, '', 0, 5000, 'KEYS', Buffer.from(name, 'latin1'));
  };
  async function finish() {
    for (let left = await keys(); left.length > 0; left = await keys()) await move(left);
    for (const { admin } of new Set([to, from, ...masters])) await admin.cluster('SETSLOT', slot, 'NODE', to.id);
  }
  return { keys, move, finish };
}
