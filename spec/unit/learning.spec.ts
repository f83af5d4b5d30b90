// When and how fast models are learned. spec/integration/compress.spec.ts tests learning on real servers.
import { Codec } from '../../lib/compress/codec';
import { RequiredSaving } from '../../lib/compress/required-saving';
import { inSlices, restLeft } from '../../lib/compress/slices';
import { ANY_SAVING, train } from '../../lib/compress/training';
import { range } from '../support/harness';
import { modelOf } from '../support/models';
import { sessions } from '../support/records';

const DAY = 86_400_000;
const note = (id, entries = 1e6) => ({ id: `${id}`, entries, ratio: 0.2 });

describe('slices', () => {
  test('an idle process goes on at once, and a busy one after 19 times the slice', () => {
    expect(restLeft(4, { active: 0.1, idle: 1 })).toBeLessThan(0);
    expect(restLeft(4, { active: 3, idle: 1 })).toBe(8);
    expect(restLeft(4, { active: 35, idle: 35 })).toBe(6);
    expect(restLeft(4, { active: 76, idle: 0 })).toBe(0);
  });

  test('a generator that throws holds up no other', async () => {
    function* steps(result) {
      yield;
      return result();
    }
    const alive = setInterval(() => {}, 1000);
    const results = await Promise.allSettled([inSlices(steps(null)), inSlices(steps(() => 7))]);
    clearInterval(alive);
    expect(results).toMatchObject([{ status: 'rejected' }, { value: 7 }]);
  });
});

describe('after a drift', () => {
  const valuesOf = ({ count, entry }) => range(count).map((i) => Buffer.from(entry(i)[1]));
  const old = valuesOf(sessions(200));
  const rival = { codec: new Codec(false, [], new Map(), true), model: modelOf(old) };
  const goal = new RequiredSaving().after(note(1));
  const changed = valuesOf(sessions(30, { start: Date.UTC(2026, 3, 20), extraField: true }));

  // The timers of learning do not keep a process alive.
  let alive;
  beforeAll(() => void (alive = setInterval(() => {}, 1000)));
  afterAll(() => clearInterval(alive));

  test('a model is judged on the changed values, although they are few among the stored ones', async () => {
    const sample = { entries: 1e6, values: [...old, ...changed] };
    expect(await train(sample, rival, { ...goal, aboveRatio: ANY_SAVING.aboveRatio })).toBeUndefined();
    const { model } = await train(sample, rival, goal);
    expect(model.encode(changed[0], 999).length).toBeLessThan(rival.model.encode(changed[0], 999).length * 0.8);
  });

  test('no model is learned until the sample shows enough of them', async () => {
    expect(await train({ entries: 1e6, values: [...old, ...changed.slice(0, 6)] }, rival, goal)).toBeUndefined();
  });
});

describe('the bar for a new model', () => {
  test('rises with each model, unless the namespace has outgrown the last, and falls in some days', () => {
    const required = new RequiredSaving();
    const shares = [note(1, 300), note(2), note(3), note(4)].map((one) => required.after(one, 0).mostShare);
    expect(shares.map((share) => share.toFixed(2))).toEqual(['0.80', '0.80', '0.68', '0.58']);
    expect(required.after(note(4), 10 * DAY).mostShare).toBeCloseTo(0.94);
  });

  test('lets a model that always saves 15% through less than once a day, for years', () => {
    const required = new RequiredSaving();
    let models = 0;
    for (let now = 0; now < 1000 * DAY; now += DAY / 24)
      if (required.after(note(models), now).mostShare > 0.85) models++;
    expect(models).toBeGreaterThan(1000 / 3);
    expect(models).toBeLessThan(1000 / 1.3);
  });
});
