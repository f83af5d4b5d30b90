// Shortens the waits in a child process that runs the built package: node --require <this file>
require('./short-waits').shorten(require('../../dist/timing').timing);
