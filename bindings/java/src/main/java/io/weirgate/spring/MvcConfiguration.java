package io.weirgate.spring;

import io.weirgate.internal.Program;
import io.weirgate.spring.AnnotatedRules.Place;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;
import org.springframework.web.method.support.HandlerMethodArgumentResolver;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.servlet.config.annotation.WebMvcConfigurer;
import org.springframework.web.servlet.handler.AbstractHandlerMethodMapping;
import org.springframework.web.servlet.handler.MappedInterceptor;

/** The beans for controllers. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(WebMvcConfigurer.class)
class MvcConfiguration {
    /** Every handler mapping finds such a bean, even in an application that ignores {@link WebMvcConfigurer}. */
    @Bean
    MappedInterceptor weirgateInterceptor(RequestLimiter limiter) {
        return new MappedInterceptor(null, new RateLimitInterceptor(limiter));
    }

    @Bean
    WebMvcConfigurer weirgateArguments() {
        return new WebMvcConfigurer() {
            @Override
            public void addArgumentResolvers(List<HandlerMethodArgumentResolver> resolvers) {
                resolvers.add(new DecisionResolver());
            }
        };
    }

    @Bean
    SmartInitializingSingleton weirgateAnnotations(ApplicationContext context, Engines engines) {
        return () -> {
            Program.setInHandler(MvcConfiguration::isInHandler);
            Set<Place> handlers = handlers(context);
            refuseUnusedAnnotations(context, handlers);
            var rules = new AnnotatedRules(handlers, context.getEnvironment()::resolveRequiredPlaceholders);
            var interceptor = context.getBean("weirgateInterceptor", MappedInterceptor.class).getInterceptor();
            ((RateLimitInterceptor) interceptor).open(handlers, rules, engines);
        };
    }

    /** A test's thread can have a request too, but none with a handler. */
    private static boolean isInHandler() {
        return RequestContextHolder.getRequestAttributes() instanceof ServletRequestAttributes current
                && current.getRequest().getAttribute(HandlerMapping.BEST_MATCHING_HANDLER_ATTRIBUTE) != null;
    }

    private static Set<Place> handlers(ApplicationContext context) {
        Set<Place> handlers = new HashSet<>();
        for (AbstractHandlerMethodMapping<?> mapping : context.getBeanProvider(AbstractHandlerMethodMapping.class)) {
            mapping.getHandlerMethods().values().forEach(handler -> handlers.add(RateLimitInterceptor.place(handler)));
        }
        return handlers;
    }

    private static void refuseUnusedAnnotations(ApplicationContext context, Set<Place> handlers) {
        Set<Place> served = new HashSet<>(handlers);
        handlers.forEach(handler -> served.add(handler.wholeClass()));
        for (Place place : AnnotatedBeans.find(context)) {
            if (!served.contains(place)) {
                throw AnnotatedRules.mistake(place, "it handles no requests; elsewhere, use io.weirgate.Limiter");
            }
        }
    }
}
