// Jest loads this once per worker, outside the sandbox of any spec file, so the pool outlives each file.
const { runInContext } = require('node:vm');
const { TestEnvironment } = require('jest-environment-node');
const { borrowCluster } = require('./cluster-pool');

/**
 * In Jest's sandbox, each look-up of a global passes through a proxy, which can cost more than the code around it. A
 * constant of the same name is found first. A test cannot replace these, so the clocks and timers are not among them.
 */
const CONSTANTS = `Array ArrayBuffer BigInt Boolean Buffer DataView Error Float32Array Float64Array Function Int16Array
  Int32Array JSON Map Math Number Object Promise Reflect RegExp Set String Symbol Uint16Array Uint32Array Uint8Array
  WeakMap WeakSet isFinite isNaN parseInt`.split(/\s+/);

// Jest ends a worker that lingers with SIGTERM, which would skip the exit handler that stops the servers.
process.once('SIGTERM', () => process.exit(143));

module.exports = class extends TestEnvironment {
  async setup() {
    await super.setup();
    runInContext(`const { ${CONSTANTS} } = globalThis;`, this.context);
    this.global.borrowCluster = borrowCluster;
  }
};
