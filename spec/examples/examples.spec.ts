import { EXAMPLES, runExample } from '../support/example';

const OUTPUTS = {
  cities: /135,233 cities[^]*\nplain keys .*\npacked .* 1\.\d times smaller\ncompressed .* [5-9]\.\d times smaller/,
  cluster: /10000 users in \d+ \+ \d+ \+ \d+ Redis keys\nbalances: 70 and 30/,
  counters: /\/ refused for \d+ s[^]*\/ viewed 2 times/,
  'id-set': /\n[2-9]\.\d times smaller\n.*: 1, again: 0\n.*: 1\n.*: 1, has 5: 0\n100000 ids/,
  lock: /^1 of 5 .*\n.* extends it: true\n.*late.*: false\n.*late.*: false\n.*new holder releases it: true\n$/,
  proxy: /^\d+ carts moved, from 2000\d Redis keys into \d{1,3}\n[1-9]\d* visits meanwhile, 0 wrong carts\n$/,
  record: /^{"owner":"Ada","items":1000} expires in 3[56]\d\d s/,
  webhooks: /4000 deliveries of 1000 events, 1000 handled/,
};

test.each(EXAMPLES)('the example %s runs', async (name) => {
  expect(await runExample(name)).toEqual({ code: 0, output: expect.stringMatching(OUTPUTS[name]) });
});
