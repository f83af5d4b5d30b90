// When and how fast models are learned. spec/integration/compress.spec.ts tests learning on real servers.
import { Backlog } from '../../lib/compress/backlog';
import { inSlices, restLeft } from '../../lib/compress/slices';
import { Thrift } from '../../lib/compress/thrift';
import { range } from '../support/harness';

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

describe('a backlog', () => {
  test('gives turns in order, and another client does not wait for them', async () => {
    const [client, begun] = [{}, []];
    const turns = range(3).map(async (i) => {
      const end = await Backlog.of(client).turn();
      begun.push(i);
      return end;
    });
    for (const [i, turn] of turns.entries()) {
      const end = await turn;
      await Backlog.of({}).turn();
      expect(begun).toEqual(range(i + 1));
      end();
    }
  });

  test('has eight places', () => {
    const backlog = Backlog.of({});
    expect(range(20).filter(() => backlog.takePlace())).toHaveLength(8);
    backlog.leavePlace();
    expect([backlog.takePlace(), backlog.takePlace()]).toEqual([true, false]);
  });
});

describe('the bar for a new model', () => {
  test('rises with each model, unless the namespace has outgrown the last, and falls in some days', () => {
    const thrift = new Thrift();
    const shares = [note(1, 300), note(2), note(3), note(4)].map((one) => thrift.mostShare(one, 0));
    expect(shares.map((share) => share.toFixed(2))).toEqual(['0.80', '0.80', '0.68', '0.58']);
    expect(thrift.mostShare(note(4), 10 * DAY)).toBeCloseTo(0.94);
  });

  test('lets a model that always saves 15% through less than once a day, for years', () => {
    const thrift = new Thrift();
    let models = 0;
    for (let now = 0; now < 1000 * DAY; now += DAY / 24) if (thrift.mostShare(note(models), now) > 0.85) models++;
    expect(models).toBeGreaterThan(1000 / 3);
    expect(models).toBeLessThan(1000 / 1.3);
  });
});
