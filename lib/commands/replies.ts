/** The conversions from the script's replies to those of the plain commands. */
import type { Conversion } from './request';

export const value: Conversion = (replies, read) => read.value(replies[0]);

export const values: Conversion = (replies, read) => replies.map((reply) => read.value(reply));

export const integer: Conversion = (replies, read) => read.integer(replies[0]);

export const integers: Conversion = (replies, read) => (replies[0] as Buffer[]).map((reply) => read.integer(reply));

export const numbers: Conversion = (replies, read) => (replies[0] as Buffer[]).map((reply) => read.float(reply));

export const sum: Conversion = (replies, read) =>
  read.integer(replies.reduce<number>((total, reply) => total + Number(reply), 0));

export const ok: Conversion = (replies, read) => (replies[0] === null ? null : read.status('OK'));

export const status: Conversion = ([reply], read) => read.status((reply as Buffer).toString());

/** 1 if the last step was applied, else 0. */
export const applied: Conversion = (replies, read) => read.integer(replies.at(-1) === null ? 0 : 1);

/** The script gives a packed key's value, and an ordinary key's length. */
export const length: Conversion = ([reply], read) => read.integer(Buffer.isBuffer(reply) ? reply.length : (reply ?? 0));

export const seconds: Conversion = (replies, read) => {
  const milliseconds = Number(replies[0]);
  return read.integer(milliseconds < 0 ? milliseconds : Math.round(milliseconds / 1000));
};
