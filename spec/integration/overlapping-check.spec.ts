// A client checks its manifest in the background. These tests start that check while the client takes up its own change
// to the manifest, and delay one step of it, so that each order comes about with no race.
import { ModelStore } from '../../lib/compress/model-store';
import { Namespace } from '../../lib/namespace/namespace';
import { range, useThrowaways } from '../support/harness';
import { sessions } from '../support/records';

const { count, entry } = sessions(200);
const SESSIONS = new Map<string, string>(range(count).map((i) => entry(i)));

const start = useThrowaways();
afterEach(() => jest.restoreAllMocks());

function signal() {
  let give;
  const given = new Promise((resolve) => (give = resolve));
  return { give, given };
}

async function filled() {
  const redis = (await start()).connect();
  await redis.packDefine('n', { buckets: 4 });
  await redis.packMset('n', SESSIONS);
  return redis;
}

/** Runs `work` when the client has listed its first model on the server, and does not use that manifest yet. */
function whileListing(work) {
  const amend = jest.spyOn(Namespace.prototype, 'amend');
  const { sync } = ModelStore.prototype;
  let hasRun = false;
  jest.spyOn(ModelStore.prototype, 'sync').mockImplementation(async function (notes) {
    if (notes.length > 0 && !hasRun) {
      hasRun = true;
      await work(amend.mock.contexts[0], () => amend.mock.results[0].value);
    }
    return sync.call(this, notes);
  });
}

test('a change is in force when it resolves, although a later check is still fetching models', async () => {
  const redis = await filled();
  const compressed = signal();
  whileListing(async (namespace) => {
    const fetching = signal();
    const { models } = namespace;
    models.sync = async (notes) => {
      delete models.sync;
      fetching.give();
      await compressed.given;
      return models.sync(notes);
    };
    void namespace.refreshed();
    await fetching.given;
  });
  const result = await redis.packCompress('n').finally(compressed.give);
  expect(result).toMatchObject({ learned: true, rewritten: SESSIONS.size });
});

test('a check that is answered after a change does not bring back the layout that it began with', async () => {
  const redis = await filled();
  let checked;
  whileListing(async (namespace, changed) => {
    await namespace.checking;
    const { location } = namespace;
    location.manifest = async (...args) => {
      delete location.manifest;
      await changed();
      return location.manifest(...args);
    };
    checked = namespace.check().then(() => namespace.layout);
  });
  await redis.packCompress('n');
  const { models } = JSON.parse(await redis.get('n:packhash'));
  expect((await checked).model?.id).toBe(models[0].id);
});
