// Kills the packhash program with SIGKILL as soon as the first script of an upgrade has run.
const { Location } = require('../../dist/storage/location');

const { run } = Location.prototype;
Location.prototype.run = async function (script, payload) {
  const reply = await run.call(this, script, payload);
  if (script === 'sweep' && payload.args.includes('upgrade')) process.kill(process.pid, 'SIGKILL');
  return reply;
};
