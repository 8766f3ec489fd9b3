import type { IncomingMessage, ServerResponse } from 'node:http';
import { Refusal } from '../../policies/errors.ts';
import { LIMITS } from '../../policies/limits.ts';

/** About what the heap gives to a parsed `{}`, which is two bytes of text. */
const VALUE_BYTES = 64;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');
const mebibytes = (bytes: number): string => `${bytes / 2 ** 20} MiB`;

/** A body that was not read, with the HTTP status that says why. */
class BodyRefusal extends Refusal {
  constructor(
    readonly statusCode: number,
    detail: string,
  ) {
    super('MalformedReview', detail);
  }
}

/** Counts the values in JSON text as it arrives: each but the first follows a comma or an opening bracket. */
class ValueCounter {
  count = 0;
  #inString = false;
  #escaped = false;

  add(chunk: Buffer): void {
    for (const byte of chunk) {
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === COMMA || byte === BRACKET || byte === BRACE) this.count++;
    }
  }
}

/**
 * Reads reviews within a bound on memory. Fastify's own limit counts only the bytes of one body, and a few MiB of
 * `{},` parse into more than a small heap holds.
 */
export class BodyReader {
  /** The weight of the large reviews that are not yet answered. */
  #held = 0;

  async read(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const text = (await this.#collect(request, response)).toString();
    try {
      return JSON.parse(text);
    } catch {
      // The parser's message quotes the text.
      throw new BodyRefusal(400, 'The body is not JSON. Send an admission.k8s.io/v1 AdmissionReview.');
    }
  }

  /** The rest of a refused body is read and dropped, so that its sender gets the answer and not a reset. */
  #collect(request: IncomingMessage, response: ServerResponse): Promise<Buffer> {
    const chunks: Buffer[] = [];
    const values = new ValueCounter();
    let bytes = 0;
    let share = 0;
    const hold = (weight: number): void => {
      this.#held += weight - share;
      share = weight;
    };
    response.once('close', () => hold(0));

    return new Promise((resolve, reject) => {
      const refuse = (error: Error): void => {
        request.off('data', take);
        chunks.length = 0;
        hold(0);
        reject(error);
      };
      const take = (chunk: Buffer): void => {
        chunks.push(chunk);
        values.add(chunk);
        bytes += chunk.length;
        const weight = bytes + values.count * VALUE_BYTES;
        if (weight > LIMITS.largeReviewBytes) hold(weight);
        const refusal = this.#judge(bytes, values.count);
        if (refusal) refuse(refusal);
      };
      request.on('data', take);
      request.once('end', () => resolve(Buffer.concat(chunks.splice(0))));
      request.once('error', () => refuse(new BodyRefusal(400, 'The connection closed before the body ended.')));
    });
  }

  #judge(bytes: number, values: number): BodyRefusal | undefined {
    const remedy = 'Make the object smaller.';
    if (bytes > LIMITS.reviewBytes)
      return new BodyRefusal(413, `The review is larger than ${mebibytes(LIMITS.reviewBytes)}. ${remedy}`);
    if (values > LIMITS.reviewValues)
      return new BodyRefusal(413, `The review has more than ${LIMITS.reviewValues} values. ${remedy}`);
    if (this.#held <= LIMITS.largeReviewsBytes) return undefined;
    return new BodyRefusal(429, `Large reviews fill all ${mebibytes(LIMITS.largeReviewsBytes)} for them. Try again.`);
  }
}
