import js from '@eslint/js';
import globals from 'globals';

const markup = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  js.configs.recommended,
  {
    files: ['src/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-properties': ['error', ...markup.map((property) => ({ property, message: 'Names must stay text.' }))],
    },
  },
  { files: ['test/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
