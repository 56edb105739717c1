package io.weirgate.spring;

import io.weirgate.internal.Engine;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Objects;
import org.springframework.core.io.ResourceLoader;

/** Opens an application's engines: one for its filter, and those of its annotations. */
final class Engines {
    private final Map<String, Object> options;
    private final boolean customAttributes;
    private final String policyText;
    private final Engine forFilter;

    Engines(WeirgateProperties properties, boolean customAttributes, ResourceLoader resources) {
        this.options = properties.options();
        this.customAttributes = customAttributes;
        String policy = Objects.toString(options.get("policy"), "");
        try {
            // A resource in a jar is not a file that the engine could read.
            policyText = policy.startsWith("classpath:")
                    ? resources.getResource(policy).getContentAsString(StandardCharsets.UTF_8)
                    : null;
            if (policy.startsWith("file:")) {
                options.put("policy", resources.getResource(policy).getFile().toPath());
            }
        } catch (IOException error) {
            throw new IllegalArgumentException("weirgate.policy: " + error.getMessage());
        }
        Engine.Setup setup = new Engine.Setup(customAttributes, true, policyText, null);
        forFilter = properties.limitsEveryRequest() ? open(options, setup, "The weirgate properties") : null;
    }

    /** Null if only annotations limit. */
    Engine forFilter() {
        return forFilter;
    }

    Engine forAnnotations(Map<String, ?> rules, String place) {
        return open(rules, new Engine.Setup(customAttributes, false, policyText, options), "@RateLimit on " + place);
    }

    private static Engine open(Map<String, ?> options, Engine.Setup setup, String place) {
        try {
            return new Engine(options, setup);
        } catch (IllegalArgumentException mistake) {
            throw new IllegalArgumentException(place + ": " + mistake.getMessage());
        }
    }
}
