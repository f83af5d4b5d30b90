// Shortens the waits in a child process that runs the built package. Require it there, or pass it to node --require.
require('./short-waits').shorten(require('../../dist/timing').timing);
