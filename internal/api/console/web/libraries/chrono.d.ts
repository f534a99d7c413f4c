// What chrono.js has. test/console/bundle.mjs builds that from this list.
export { parse } from "chrono-node/en";
