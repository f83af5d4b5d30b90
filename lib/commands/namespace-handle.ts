import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { OpenOptions } from '../namespace/reconcile';

/** Decides whether a namespace is opened again after an error. */
interface Retrying {
  resendsAfter(error: Error): boolean;
}

/** A namespace that a call has keys in, and the options to open it with. */
export class NamespaceHandle {
  /** Set once the namespace is open for the call, unless there is a `failure`. */
  layout!: Layout;
  failure: Error | undefined;
  /** Set while the namespace is being opened. It does not reject. */
  opening: Promise<void> | undefined;
  private isAsked = false;

  constructor(
    readonly namespace: Namespace,
    readonly options: OpenOptions | undefined,
    /** Asks the server what else the call has to know, once the namespace is open. */
    private readonly ask?: () => Promise<void>,
  ) {}

  /** This has to be called when the application makes the call, so that opening keeps its place among other work. */
  open(stores: boolean, call?: Retrying): this {
    if (this.isAsked) return this;
    this.isAsked = true;
    const layout = !this.ask && this.namespace.openNow(stores, this.options);
    if (layout) {
      this.layout = layout;
      return this;
    }
    const [whenOpen, { ask }] = [this.whenOpen(stores, call), this];
    this.opening = (ask ? whenOpen.then((opened) => ask().then(() => opened)) : whenOpen)
      .then(
        (opened) => void (this.layout = opened),
        (error: unknown) => void (this.failure = error as Error),
      )
      .then(() => (this.opening = undefined));
    return this;
  }

  private whenOpen(stores: boolean, call: Retrying | undefined): Promise<Layout> {
    return this.namespace.whenOpen(stores, this.options).catch((error: unknown) => {
      if (!call?.resendsAfter(error as Error)) throw error;
      return this.whenOpen(stores, call);
    });
  }
}
