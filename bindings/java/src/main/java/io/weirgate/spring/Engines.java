package io.weirgate.spring;

import io.weirgate.RequestLimiter;
import io.weirgate.internal.Engine;
import io.weirgate.internal.Program;
import io.weirgate.internal.Setup;
import io.weirgate.internal.Values;
import io.weirgate.spring.AnnotatedRules.Place;
import io.weirgate.spring.AnnotatedRules.Rule;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.context.ApplicationContext;
import org.springframework.util.ClassUtils;
import org.springframework.util.StringUtils;

/** Opens an application's engines: one for its filter, and those of its annotations. */
final class Engines implements SmartInitializingSingleton, DisposableBean {
    private final Map<String, Object> options;
    private final String application;
    private final boolean customAttributes;
    private final Consumer<Engine> checkServer;
    private final String policyText;
    private final Engine filterEngine;
    private final RequestLimiter forFilter;
    private final List<Engine> all = new CopyOnWriteArrayList<>();

    /** {@code checkServer} throws if the server is unsafe for an engine. It can tell once all beans have been made. */
    Engines(WeirgateProperties properties, boolean customAttributes, ApplicationContext context,
            Consumer<Engine> checkServer) {
        this.options = properties.options();
        this.application = applicationName(context);
        this.customAttributes = customAttributes;
        this.checkServer = checkServer;
        String policy = Objects.toString(options.get("policy"), "");
        try {
            // A resource in a jar is not a file that the engine could read.
            policyText = policy.startsWith("classpath:")
                    ? context.getResource(policy).getContentAsString(StandardCharsets.UTF_8)
                    : null;
            if (policy.startsWith("file:")) {
                options.put("policy", context.getResource(policy).getFile().toPath());
            }
        } catch (IOException error) {
            throw new IllegalArgumentException("weirgate.policy: " + error.getMessage());
        }
        String[] noView = {null};
        String[] formerName = {"default"};
        Setup setup = new Setup(application, true, customAttributes, true, policyText, null, noView, formerName);
        filterEngine = properties.limitsEveryRequest() ? open(options, setup, "The weirgate properties") : null;
        forFilter = filterEngine == null ? null : new RequestLimiter(filterEngine);
    }

    /** The class of {@code @SpringBootApplication} comes before the JVM's main class, which several wars can share. */
    private static String applicationName(ApplicationContext context) {
        String given = context.getEnvironment().getProperty("spring.application.name");
        if (StringUtils.hasText(given)) {
            return given.strip();
        }
        return Stream.of(context.getBeanNamesForAnnotation(SpringBootConfiguration.class))
                .map(bean -> ClassUtils.getUserClass(context.getType(bean)).getName())
                .findFirst()
                .orElseGet(Program::name);
    }

    @Override
    public void afterSingletonsInstantiated() {
        if (forFilter != null) {
            checkServer.accept(filterEngine);
        }
    }

    /** DevTools restarts an application in the same JVM, perhaps with a limit changed. */
    @Override
    public void destroy() {
        all.forEach(Engine::retire);
    }

    /** Null if only annotations limit. */
    RequestLimiter forFilter() {
        return forFilter;
    }

    boolean belongsToFilter(Engine engine) {
        return engine == filterEngine;
    }

    String filterMetrics() {
        return forFilter == null ? "" : forFilter.metrics();
    }

    /** Those that are open so far, with the filter's first. */
    List<Engine> all() {
        return all;
    }

    RequestLimiter forAnnotations(List<Rule> rules, Place handler) {
        // An error in a lone rule names its option.
        Map<String, Object> own = new HashMap<>(
                rules.size() == 1 ? rules.get(0).keys() : Map.of("rules", rules.stream().map(Rule::keys).toList()));
        own.put("exempt", options.get("exempt"));
        String[] views = rules.stream().map(Rule::view).toArray(String[]::new);
        String[] formerNames = rules.stream().map(Rule::formerName).toArray(String[]::new);
        String defaults = Values.json(options);
        // Clients see a view in the headers, so the package goes with the application, of which they see only a hash.
        String owner = application + " " + handler.type().getPackageName();
        Setup setup = new Setup(owner, true, customAttributes, false, policyText, defaults, views, formerNames);
        Engine engine = open(own, setup, "@RateLimit on " + handler.shortName());
        checkServer.accept(engine);
        return new RequestLimiter(engine);
    }

    private Engine open(Map<String, ?> given, Setup setup, String place) {
        try {
            Engine engine = new Engine(given, setup);
            engine.start();
            all.add(engine);
            return engine;
        } catch (IllegalArgumentException mistake) {
            throw new IllegalArgumentException(place + ": " + mistake.getMessage());
        }
    }
}
