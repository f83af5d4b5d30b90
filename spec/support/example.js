// Runs one of examples/ against a throwaway server: node spec/support/example.js <name>
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { readdirSync } = require('node:fs');
const { join } = require('node:path');
const { ROOT, setup } = require('./setup');

const EXAMPLES = readdirSync(join(ROOT, 'examples'))
  .filter((file) => file.endsWith('.ts') && !file.endsWith('.d.ts'))
  .map((file) => file.slice(0, -3));

/** Resolves to the example's exit code and, unless it goes to the terminal, its output. */
async function runExample(name, stdout = 'pipe') {
  const { startCluster, startServer } = require('./servers');
  const target = await (name === 'cluster' ? startCluster() : startServer());
  try {
    const env = { ...process.env, REDIS_URL: target.url };
    const child = spawn(process.execPath, [join(ROOT, 'build', `${name}.js`)], { env, stdio: ['ignore', stdout, 2] });
    let output = '';
    child.stdout?.on('data', (chunk) => (output += chunk));
    const [code] = await once(child, 'close');
    return { code, output };
  } finally {
    await target.stop();
  }
}

module.exports = { EXAMPLES, runExample };

if (require.main === module) {
  const name = process.argv[2];
  if (!EXAMPLES.includes(name)) {
    console.error(`Name an example: npm run example -- <${EXAMPLES.join('|')}>`);
    process.exit(2);
  }
  setup();
  runExample(name, 'inherit').then(({ code }) => (process.exitCode = code ?? 1));
}
