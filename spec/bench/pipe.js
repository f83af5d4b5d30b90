// The baseline of the proxy: node pipe.js <port of the server>. It only passes bytes on, and prints its address.
const { connect, createServer } = require('node:net');
const { HOST } = require('../support/servers');

const listener = createServer({ noDelay: true }, (client) => {
  const server = connect({ port: Number(process.argv[2]), host: HOST, noDelay: true });
  client.on('error', () => server.destroy()).pipe(server);
  server.on('error', () => client.destroy()).pipe(client);
});
listener.listen(0, HOST, () => console.log(`Listening on ${HOST}:${listener.address().port}`));
