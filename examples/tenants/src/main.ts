import { createApp } from "./app.js";
import { Tenants } from "./tenants.js";

const { COVEY_URL = "http://127.0.0.1:8080", COVEY_TOKEN, PORT = "3000" } = process.env;

createApp(new Tenants(COVEY_URL, COVEY_TOKEN)).listen(Number(PORT), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${PORT}, with databases at ${COVEY_URL}`);
});
