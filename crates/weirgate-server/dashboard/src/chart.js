import { compact } from './format.js';
import { BARS, OUTCOMES, sum } from './history.js';

/** @import {Total} from './history.js' */

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(string | Node)[]} children
 */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/**
 * A round rate at or above the highest bar's.
 * @param {Total[]} bars
 */
export function ceilingOf(bars) {
  const highest = Math.max(...bars.map(({ seconds, counts }) => sum(counts) / (seconds || 1))) || 1;
  const decade = 10 ** Math.floor(Math.log10(highest));
  return decade * ([1, 2, 3, 4, 6, 8].find((step) => step * decade >= highest) ?? 10);
}

/**
 * Rates, stacked by outcome.
 * @param {Total[]} bars
 * @param {string} description
 * @param {number[]} gridLines Heights from 0 to 1.
 */
export function barChart(bars, description, gridLines) {
  const ceiling = ceilingOf(bars);
  const chart = shape(
    'svg',
    { viewBox: `0 0 ${BARS} 1`, preserveAspectRatio: 'none', role: 'img', 'aria-label': description },
    ...gridLines.map((height) => shape('line', { x1: 0, x2: BARS, y1: 1 - height, y2: 1 - height })),
  );
  bars.forEach(({ seconds, counts }, place) => {
    let top = 1;
    for (const outcome of OUTCOMES.filter((outcome) => counts[outcome] > 0)) {
      const rate = counts[outcome] / (seconds || 1);
      const height = rate / ceiling;
      top -= height;
      const title = shape('title', {}, `${compact(rate)} ${outcome} each second`);
      chart.append(shape('rect', { class: outcome, x: place + 0.1, width: 0.8, y: top, height }, title));
    }
  });
  return chart;
}
