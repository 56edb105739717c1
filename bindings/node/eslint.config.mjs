import js from '@eslint/js';
import globals from 'globals';

const BROWSER_SAFE = ['src/fetch/**'];

export default [
  { ignores: ['toolchains/'] },
  js.configs.recommended,
  { rules: { eqeqeq: ['error', 'smart'], 'no-var': 'error', 'prefer-const': 'error' } },
  { ignores: BROWSER_SAFE, languageOptions: { globals: globals.node } },
  { files: BROWSER_SAFE, languageOptions: { globals: globals['shared-node-browser'] } },
];
