/**
 * The waits by which clients agree without talking to each other, in milliseconds. They are not options, because every
 * client of a namespace has to keep to the same ones. Only tests change them, so read each one when it is needed.
 */
export const timing = {
  /** The beat of a client's upkeep, and so how often a namespace that is in use looks at its manifest. */
  recheckInterval: 2000,

  /** How often the client that sweeps a namespace looks for expired entries, while it finds few. */
  sweepInterval: 4000,

  /** A client packs a key again once it has not written it for this long. */
  rest: 4000,

  /** How long a pin lasts if its client dies. */
  pin: 30_000,

  /** A client acts on a route's state for this long after it has read it. */
  routeTrusted: 4000,

  /** How long a move waits after it changes a route's state. It exceeds `routeTrusted`, so no client acts on the old one. */
  everyoneKnows: 4500,

  /** How long a move watches the traffic by default. A routed client at work reads the manifest twice in that time. */
  watch: 5000,

  /** Behind an endpoint that keeps scripts from checking that a model is stored, a client uses it only this long after it last saw it there. */
  modelTrusted: 5000,

  /** How long a new model waits to reach the replicas, where no script can check that it is stored. */
  replication: 1000,

  /** An import that was killed holds up the next for this long at most. */
  importLease: 3000,
};
