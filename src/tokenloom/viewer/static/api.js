// The server's answers.

import { queryOf } from "./address.js";

export const url = (name, parameters = {}) => `api/${name}${queryOf(parameters)}`;

export async function request(name, parameters, signal) {
  const response = await fetch(url(name, parameters), { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The viewer has stopped. Start `tokenloom view` again, and reload.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server answered ${response.status}. Its terminal may say why.`);
}

export const get = async (...question) => (await request(...question)).json();

/** What is on view. It never changes. */
export const subject = await get("subject");
