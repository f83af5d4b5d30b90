import type { Manifest, ModelNote } from '../format/manifest';
import type { Location } from '../storage/location';
import type { Codec } from './codec';
import type { Model } from './model/model';

/** What compression needs to know of an open namespace. */
export interface CompressedLayout {
  readonly location: Location;
  /** What lua/includes/parse_settings.lua reads. */
  readonly settings: string;
  readonly manifest: Manifest;
  readonly codec: Codec;
  /** The newest model, if this client holds it. */
  readonly model: Model | undefined;
}

/** The manifest's note on the model that this client writes with, if there is one. */
export function noteOf({ model, manifest }: CompressedLayout): ModelNote | undefined {
  return model && manifest.models.at(-1);
}
