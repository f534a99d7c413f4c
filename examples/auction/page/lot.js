/* global document, location, EventSource */
const name = new URLSearchParams(location.search).get("lot") ?? "clock";
const url = `/lots/${encodeURIComponent(name)}`;
const show = (selector, text) => (document.querySelector(selector).textContent = text);

function describe(lot) {
  if (!lot) return "Not open yet.";
  const best = lot.bidder === null ? "No bids" : `${lot.cents} from ${lot.bidder}`;
  return lot.over ? `${best}. Over.` : `${best}. Ends at ${new Date(lot.ends).toLocaleTimeString()}.`;
}

show("h1", name);
new EventSource(url).onmessage = ({ data }) => {
  const lot = JSON.parse(data);
  show("[role=status]", describe(lot));
  document.forms.open.hidden = lot !== null;
  document.forms.bid.hidden = !lot || Boolean(lot.over);
};

for (const form of document.forms) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const fields = [...form.querySelectorAll("input")].map((input) => [input.name, input.type === "number" ? input.valueAsNumber : input.value]);
    const answer = await fetch(`${url}/${form.id}`, { method: "POST", body: JSON.stringify(Object.fromEntries(fields)) });
    show("[role=alert]", await answer.text());
  };
}
