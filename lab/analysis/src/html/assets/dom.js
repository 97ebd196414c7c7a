// Making elements. A record's text only ever becomes a text node or an attribute's value.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const ruler = document.createElement('canvas').getContext('2d');
ruler.font = '11.5px system-ui, sans-serif';

const textWidth = (text) => ruler.measureText(text).width;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
