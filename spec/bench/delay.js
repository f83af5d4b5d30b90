// A proxy that makes a local server seem far away. It runs in a thread of its own, so a busy client does not hold it up.
const { once } = require('node:events');
const { connect, createServer } = require('node:net');
const { isMainThread, parentPort, Worker, workerData } = require('node:worker_threads');

/** Calls `work` with the URL of a proxy that holds back every reply of the server at `url` for `milliseconds`. */
async function withDelay(url, milliseconds, work) {
  const { hostname: host, port } = new URL(url);
  const worker = new Worker(__filename, { workerData: { host, port, milliseconds } });
  try {
    const [own] = await once(worker, 'message');
    return await work(`redis://${host}:${own}`);
  } finally {
    await worker.terminate();
  }
}

function serve({ host, port, milliseconds }) {
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host, port, noDelay: true });
    client.pipe(server);
    server.on('data', (chunk) => setTimeout(() => client.write(chunk), milliseconds));
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy());
  });
  listener.listen(0, host, () => parentPort.postMessage(listener.address().port));
}

if (!isMainThread) serve(workerData);

module.exports = { withDelay };
